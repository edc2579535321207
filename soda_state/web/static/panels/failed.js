// Commands that were rejected or failed. Each can be sent again once, or dismissed.

import { toItem } from "../address.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { pagedRows } from "../paging.js";
import { badge, empty, facts, heading, link, moreButton, when } from "../parts.js";
import { longText } from "../text.js";

const ROWS = 3;
const MOST = 99;
// Their caller does the slow part in its own worktree, so only it can send them again.
const NEED_THEIR_CALLER = /^task\.(begin|open_attempt|land|approve|request_review|revert)$/;

export const title = "Failed commands";
export const changesWith = /./;

export async function load({ ask, state }) {
  const { routine = false, before = null } = state;
  const [status, { entries }] = await Promise.all([
    ask("project.status"),
    ask("queue.failed", { limit: MOST, routine, before }),
  ]);
  return { status, routine, before, entries: entries.toReversed() };
}

export function draw({ status, routine, before, entries }, panel) {
  const failures = status.failed - status.routine_refusals;
  const list = (choices) => () => panel.choose({ "page of failures": 0, before: null, ...choices });
  const dismissAll = async () =>
    confirm(`Dismiss ${count(entries.length, "command")}?`) ? dismiss(entries, panel) : null;
  return [
    heading(
      routine ? "Routine refusals" : title,
      !routine && failures > 0 && badge(failures, "bad"),
    ),
    entries.length === 0 && empty("None."),
    pagedRows(panel, "failures", ROWS, entries, (entry) => row(entry, routine, panel)),
    panel.actions.outcome(),
    h(
      "div.links",
      before && moreButton("Newest", list({})),
      entries.length === MOST && moreButton("Older", list({ before: entries.at(-1).seq })),
      routine && moreButton("Back to failures", list({ routine: false })),
      !routine &&
        status.routine_refusals > 0 &&
        moreButton(count(status.routine_refusals, "routine refusal"), list({ routine: true })),
      entries.length > 1 &&
        panel.actions.button(`Dismiss these ${entries.length}`, dismissAll, { class: "more" }),
    ),
  ];
}

function row(entry, isRoutine, panel) {
  const { id, kind, status, actor, error } = entry;
  const button = (label, work) =>
    panel.actions.button(label, work, { "aria-label": `${label} ${kind}` });
  return h(
    "li",
    { "data-key": id },
    h(
      "div.row",
      h("code", kind),
      isRoutine ? badge(status, "plain") : badge(status),
      !isRoutine && !NEED_THEIR_CALLER.test(kind) && button("Retry", () => retry(entry, panel)),
      button("Dismiss", () => dismiss([entry], panel)),
    ),
    longText(error.message),
    facts(actor, when(entry.finished_at), link(toItem({ command: id }), "details")),
  );
}

function dismiss(entries, { actions }) {
  return actions.send("queue.dismiss", { command_ids: entries.map(({ id }) => id) }, () => null);
}

async function retry({ id, kind }, { actions }) {
  actions.say(`Retrying ${kind}…`);
  const retried = await actions.complete("queue.retry", { command_id: id });
  await actions.resultOf(retried.command_id).catch((error) => {
    throw new Error(`The retry of ${kind} was not applied either. ${error.message}`);
  });
  return `The retry of ${kind} was applied.`;
}
