// What people have told the agents, and whether an agent has taken it up.

import { h } from "../dom.js";
import { clip } from "../format.js";
import { badge, facts, showAll, when } from "../parts.js";

const ROWS = 3;

export const changesWith = /^(input|run)\./;

export async function load({ project, box }) {
  const { run_id: runId } = await project.ask("project.status");
  box.aimAt(runId);
  const { inputs } = await project.ask(runId ? "input.list" : "input.pending", { run_id: runId });
  return inputs.toReversed();
}

export function draw(inputs, { state, redraw }) {
  return [
    h("ul.rows", (state.all ? inputs : inputs.slice(0, ROWS)).map(row)),
    inputs.length > ROWS && showAll(state, "all", inputs.length, redraw),
  ];
}

function row(input) {
  return h(
    "li",
    { "data-key": input.id },
    h("p.said", input.type !== "comment" && [badge(input.type), " "], clip(input.content, 1000)),
    facts(input.actor, when(input.created_at), fate(input)),
  );
}

function fate({ run_id: runId, consumed_at: takenAt, consumed_by: taker }) {
  if (takenAt) return `taken up by ${taker ?? "an agent"}`;
  return h("em", runId === null ? "held for the next run" : "waiting for an agent");
}
