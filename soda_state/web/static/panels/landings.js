// The landing queue by batch, with what holds each task up and the end of each check's output.

import { h } from "../dom.js";
import { count, since } from "../format.js";
import { pagedRows } from "../paging.js";
import { checkLink, empty, facts, heading, stateBadge, taskLink } from "../parts.js";

const BATCHES = 3;
const LINES = 3;
const DOING = { "task.revert": "a revert by", "task.approve": "approved by" };

export const title = "Landing queue";
export const changesWith = /^task\./;

export const load = async ({ ask }) => (await ask("task.landing_queue")).landings;

export function draw(landings, panel) {
  const { length } = landings;
  const batches = [...Map.groupBy(landings, ({ batch }) => batch)];
  return [
    heading(title, length ? h("span.aside", `${length} under way`) : empty("Nothing is landing.")),
    pagedRows(panel, "batches", BATCHES, batches, batchRow),
  ];
}

function batchRow([batch, members]) {
  const { output, output_path: path } = members.find((member) => member.output_path) ?? {};
  return h(
    "li.batch",
    { "data-key": batch ?? "none" },
    h(
      "h3",
      batch ? `Batch ${batch}` : "In no batch yet",
      h("span.aside", count(members.length, "task")),
      path && checkLink(path, "output"),
    ),
    members.map(memberRow),
    output && h("pre.tail", output.split("\n").slice(-LINES).join("\n")),
  );
}

function memberRow({ task_id: id, title, actor, kind, into, state, queued_at: at, cause }) {
  return h(
    "div.member",
    { "data-key": id },
    h("div.row", stateBadge(state), taskLink(id, title)),
    facts(
      actor && `${DOING[kind] ?? "by"} ${actor}`,
      ["into ", h("code", into)],
      `for ${since(at)}`,
      cause && h("em", cause),
    ),
  );
}
