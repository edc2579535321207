// The milestone's dependencies, as a picture.

import { dependencies } from "../charts/dependencies.js";
import { h } from "../dom.js";
import { Pages } from "../paging.js";
import { empty, heading } from "../parts.js";
import { shownRoot } from "../runs.js";

const BOXES = 50;

export const title = "Dependencies";
export const changesWith = /^(task|tracker|run|git)\./;

export async function load(panel) {
  const { offset } = Pages.inAddress(BOXES);
  return panel.ask("task.graph", { root: await shownRoot(panel), offset, limit: BOXES });
}

export function draw({ tasks, total }) {
  return [
    heading(
      title,
      total > 0 &&
        h("span.aside", "An arrow points to the task that waits, and a dashed line to a subtask."),
    ),
    total === 0 && empty("No task waits for another."),
    tasks.length > 0 && h("div.scrolls", dependencies(tasks)),
    Pages.inAddress(BOXES).controls(total),
  ];
}
