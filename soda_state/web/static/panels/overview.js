// The project's name, and whether anybody is writing for it.

import { h } from "../dom.js";
import { badge } from "../parts.js";

export const changesWith = /^(run|iteration)\./;

export const load = ({ project }) => project.ask("project.status");

export function draw({ project, root, worker }) {
  return [
    h("h1", { title: root }, root?.split("/").at(-1) || project),
    h("code.id", { title: "The project's id" }, project),
    writer(worker),
    worker?.paused && h("p.problem", worker.paused),
  ];
}

function writer(worker) {
  if (!worker) return badge("No worker", "warn");
  return worker.paused ? badge("Worker paused", "bad") : badge("Worker running", "good");
}
