// Commands that were rejected or failed, each of which can be sent again once.

import { h } from "../dom.js";
import { clip } from "../format.js";
import { badge, empty, facts, heading, showAll, when } from "../parts.js";

const ROWS = 3;
const MOST = 100;

export const title = "Failed commands";
export const changesWith = /./;

export async function load({ project }) {
  return (await project.ask("queue.failed", { limit: MOST })).entries.toReversed();
}

export function draw(entries, panel) {
  const { state } = panel;
  return [
    heading(
      title,
      entries.length > 0 && badge(entries.length < MOST ? entries.length : `${MOST}+`, "bad"),
    ),
    h("p.outcome", { role: "status", "data-tone": state.outcome?.tone }, state.outcome?.text),
    entries.length === 0 && empty("None."),
    h(
      "ul.rows",
      (state.all ? entries : entries.slice(0, ROWS)).map((entry) => row(entry, panel)),
    ),
    entries.length > ROWS && showAll(state, "all", entries.length, panel.redraw),
  ];
}

function row(entry, panel) {
  const { id, kind, status, actor, error } = entry;
  const button = {
    type: "button",
    "aria-label": `Retry ${kind}`,
    onclick: () => retry(entry, panel),
  };
  return h(
    "li",
    { "data-key": id },
    h("div.row", h("code", kind), badge(status), h("button", button, "Retry")),
    h("p.said", clip(error.message, 1000)),
    h(
      "details.args",
      h(
        "summary",
        { onclick: () => loadArguments(id, panel) },
        facts(actor, when(entry.finished_at), "arguments"),
      ),
      h("pre", { tabindex: 0 }, panel.state.args?.get(id)),
    ),
  );
}

async function loadArguments(id, { project, state, redraw }) {
  const text = await project.ask("journal.show", { command_id: id }).then(
    ({ args }) => JSON.stringify(args, null, 2),
    (error) => error.message,
  );
  (state.args ??= new Map()).set(id, clip(text, 10_000));
  redraw();
}

async function retry({ id, seq, kind }, { project, state, refresh, redraw }) {
  try {
    // An id made from the failure's own, so that a double click adds no failure of its own.
    const receipt = await project.send(
      "queue.retry",
      { command_id: id },
      { id: `web-retry-${seq}`, actor: "web" },
    );
    state.outcome = await outcomeOf(receipt, kind, project);
  } catch (error) {
    state.outcome = { tone: "bad", text: error.message };
  }
  redraw();
  refresh();
}

async function outcomeOf(receipt, kind, project) {
  const queued = { tone: "plain", text: `The retry of ${kind} is queued.` };
  if (receipt.status === "queued") return queued;
  if (receipt.error) return { tone: "bad", text: receipt.error.message };
  // With no worker, this wait is also what applies it.
  const { depth } = await project.ask("queue.wait", { ...receipt.result, wait_seconds: 10 });
  if (depth > 0) return queued;
  const { status } = await project.ask("journal.show", receipt.result);
  return status === "applied"
    ? { tone: "good", text: `The retry of ${kind} was applied.` }
    : {
        tone: "bad",
        text: `The retry of ${kind} ${status === "failed" ? "failed" : "was rejected"} too.`,
      };
}
