// What people have told the agents, and whether an agent has taken it up.

import { h } from "../dom.js";
import { pagedRows } from "../paging.js";
import { badge, facts, when } from "../parts.js";
import { shownRun } from "../runs.js";
import { longText } from "../text.js";

const ROWS = 3;

export const changesWith = /^(input|run)\./;

/** Comments that were never read come first, whichever run they were for. */
export async function load(panel) {
  const run = await shownRun(panel);
  const [{ run_id: currentRun }, unread, pending, ofRun] = await Promise.all([
    panel.ask("project.status"),
    panel.ask("input.list", { unread: true }),
    panel.ask("input.pending"),
    run ? panel.ask("input.list", { run_id: run.id }) : { inputs: [] },
  ]);
  const held = pending.inputs.filter((input) => input.run_id === null);
  const inOrder = [unread.inputs, held, ofRun.inputs].flatMap((inputs) => inputs.toReversed());
  return { currentRun, inputs: [...new Map(inOrder.map((input) => [input.id, input])).values()] };
}

export function draw({ currentRun, inputs }, panel) {
  return [
    pagedRows(panel, "inputs", ROWS, inputs, (input) => row(input, currentRun, panel)),
    panel.actions.outcome(),
  ];
}

function row(input, currentRun, { actions }) {
  const isLost = !input.consumed_at && ![null, currentRun].includes(input.run_id);
  const passOn = () =>
    actions.send("input.forward", { input_id: input.id }, ({ run_id: runId }) =>
      runId ? "Passed on to the current run." : "Held for the next run.",
    );
  return h(
    "li",
    { "data-key": input.id },
    input.type !== "comment" && h("div.row", badge(input.type)),
    input.content && longText(input.content),
    h(
      "div.row",
      facts(input.actor, when(input.created_at), isLost ? h("em", "never read") : fate(input)),
      isLost && input.type === "comment" && actions.button("Pass it on", passOn),
    ),
  );
}

function fate({ run_id: runId, consumed_at: takenAt, consumed_by: taker }) {
  if (takenAt) return `taken up by ${taker ?? "an agent"}`;
  return h("em", runId === null ? "held for the next run" : "waiting for an agent");
}
