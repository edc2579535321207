// The landing queue, with each check's state and the end of its output.

import { h } from "../dom.js";
import { since } from "../format.js";
import { pagedRows } from "../paging.js";
import { checkLink, empty, facts, heading, stateBadge, taskLink } from "../parts.js";

const ROWS = 3;
const LINES = 3;

export const title = "Landing queue";
export const changesWith = /^task\./;

export const load = async ({ ask }) => (await ask("task.landing_queue")).landings;

export function draw(landings, panel) {
  return [
    heading(title, landings.length > 0 && h("span.aside", `${landings.length} under way`)),
    landings.length === 0 && empty("Nothing is landing."),
    pagedRows(panel, "landings", ROWS, landings, row),
  ];
}

function row({ task_id: id, actor, kind, into, state, queued_at: at, output, output_path: path }) {
  return h(
    "li",
    { "data-key": id },
    h("div.row", kind === "task.revert" && "Reverting", taskLink(id), stateBadge(state)),
    output && h("pre.tail", output.split("\n").slice(-LINES).join("\n")),
    facts(actor, ["into ", h("code", into)], `for ${since(at)}`, path && checkLink(path, "output")),
  );
}
