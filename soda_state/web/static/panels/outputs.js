// Every output, newest first.

import { changed, here, toItem } from "../address.js";
import { h } from "../dom.js";
import { clip, count, money } from "../format.js";
import { Pages } from "../paging.js";
import { empty, facts, heading, link, taskLink, when } from "../parts.js";

const ROWS = 25;

export const title = "Outputs";
export const changesWith = /^(output|run)\./;

export function load({ ask }) {
  const { type, run } = here();
  const { query } = Pages.inAddress(ROWS);
  return ask("output.list", { ...query, newest_first: true, agent_type: type, run_id: run });
}

export function draw({ outputs }) {
  const { type, run } = here();
  const row = (output) =>
    outputRow(
      output,
      output.agent_type &&
        link(changed({ type: output.agent_type, page: null }), output.agent_type),
      output.task_id && taskLink(output.task_id),
    );
  const filters = [type && `from ${type}`, run && `of run ${run}`].filter(Boolean).join(", ");
  const everything = changed({ type: null, run: null, page: null });
  return [
    heading(title),
    filters && facts(`Only those ${filters}`, link(everything, "show all")),
    outputs.length === 0 && empty("No output."),
    h("ul.rows", outputs.slice(0, ROWS).map(row)),
    Pages.inAddress(ROWS).controlsAfter(outputs),
  ];
}

export function outputRow(output, ...more) {
  return h(
    "li",
    { "data-key": output.id },
    outputLink(output),
    facts(output.actor, ...more, ...usage(output), output.created_at && when(output.created_at)),
  );
}

export function outputLink({ id, summary }) {
  return h("a.plain", { href: toItem({ output: id }) }, clip(summary.trim(), 240) || "No summary");
}

export function usage({ tokens, cost }) {
  return [tokens > 0 && count(tokens, "token"), cost > 0 && `cost ${money(cost)}`];
}
