// What agents produced for a task, and what that cost.

import { money } from "../format.js";
import { pagedRows } from "../paging.js";
import { outputRow } from "../panels/outputs.js";
import { empty, figures, heading } from "../parts.js";

const ROWS = 8;

export const title = "Outputs";
export const changesWith = /^output\./;

export async function load({ ask, item }) {
  return (await ask("output.list", { task_id: item.id, newest_first: true })).outputs;
}

export function draw(outputs, panel) {
  if (outputs.length === 0) return [heading(title), empty("None.")];
  const total = (field) => outputs.reduce((sum, output) => sum + (output[field] ?? 0), 0);
  return [
    heading(title),
    figures({
      outputs: outputs.length.toLocaleString(),
      tokens: total("tokens").toLocaleString(),
      cost: money(total("cost")),
    }),
    pagedRows(panel, "outputs", ROWS, outputs, (output) => outputRow(output)),
  ];
}
