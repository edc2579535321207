// The project's name, whether anybody is writing for it, and the tabs.

import { here, toView } from "../address.js";
import { h } from "../dom.js";
import { nameField } from "../fields.js";
import { capitalised } from "../format.js";
import { badge, revealCurrent } from "../parts.js";
import { VIEWS } from "../screens.js";

export const changesWith = /./;

export async function load({ project, onStatus }) {
  const status = await project.status();
  onStatus(status);
  return status;
}

export function draw({ project_id: id, root, worker, needs }, { element }) {
  const current = VIEWS.has(here().view) ? here().view : "overview";
  const tab = (view) =>
    h(
      "a",
      { href: toView(view), "aria-current": view === current && "page" },
      capitalised(view),
      view === "overview" && needs > 0 && badge(needs, "warn"),
    );
  requestAnimationFrame(() => revealCurrent(element.querySelector("nav")));
  return [
    h("h1", { title: root }, root?.split("/").at(-1) || id),
    h("code.id", { title: "The project's id" }, id),
    writer(worker),
    nameField(),
    worker?.paused && h("p.problem", worker.paused),
    h("nav.tabs", { "aria-label": "Views" }, [...VIEWS.keys()].map(tab)),
  ];
}

function writer(worker) {
  if (!worker) return badge("No worker", "warn");
  return worker.paused ? badge("Worker paused", "bad") : badge("Worker running", "good");
}
