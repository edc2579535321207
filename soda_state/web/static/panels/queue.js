// How deep the queue is, and how long commands take from acceptance to receipt.

import { h } from "../dom.js";
import { clockTime, count, duration, moment } from "../format.js";
import { empty, figures, heading, when } from "../parts.js";
import { plot } from "../charts/bars.js";

const COMMANDS = 100;

export const title = "Queue";
export const changesWith = /./;

export async function load({ ask }) {
  const [{ worker }, backlog, { entries }] = await Promise.all([
    ask("project.status"),
    ask("queue.list", { limit: COMMANDS }),
    ask("journal.list", { limit: COMMANDS }),
  ]);
  return { worker, backlog, entries };
}

export function draw({ worker, backlog, entries }, panel) {
  const latencies = entries.map((entry) => entry.wait_ms + entry.duration_ms);
  const sorted = latencies.toSorted((a, b) => a - b);
  const percentile = (share) =>
    sorted.length ? duration(sorted[Math.ceil(share * sorted.length) - 1]) : "–";
  const [next] = backlog.commands;
  return [
    heading(
      title,
      entries.length > 0 && h("span.aside", `last ${count(entries.length, "command")}`),
    ),
    figures({
      waiting: backlog.depth.toLocaleString(),
      "median latency": percentile(0.5),
      "95th percentile": percentile(0.95),
    }),
    entries.length ? plots(entries, latencies, backlog) : empty("No command has ended yet."),
    next &&
      h("p.next", "Next is ", h("code", next.kind), ", accepted ", when(next.accepted_at), "."),
    next && !worker && applyOffer(panel),
  ];
}

function plots(entries, latencies, backlog) {
  const [first, last] = [entries[0], entries.at(-1)].map((entry) => moment(entry.finished_at));
  const labels = entries.map((entry) => entry.kind);
  return h(
    "figure.plots",
    plot("Depth", depthsOf(entries, backlog), labels, (depth) => depth.toLocaleString()),
    plot("Latency", latencies, labels, duration),
    h(
      "figcaption",
      [first, last].map((ms) => h("span", clockTime(ms, { second: "2-digit" }))),
    ),
  );
}

/** How many commands were in the queue as each one ended, itself included. */
function depthsOf(entries, backlog) {
  const accepted = [...entries, ...backlog.commands].map((command) => command.accepted_at);
  // We know only the head of a long queue. The rest is taken to have come with the last of that.
  const unlisted = backlog.depth - backlog.commands.length;
  return entries.map(({ finished_at: end }, at) => {
    const behind = accepted.slice(at + 1).filter((time) => time <= end).length;
    return 1 + behind + (accepted.at(-1) <= end ? unlisted : 0);
  });
}

function applyOffer({ project, actions }) {
  const apply = async () => {
    const { result, warnings } = await project.ask("queue.wait", { wait_seconds: 30 });
    if (result.depth > 0) throw new Error(warnings?.[0] ?? "Some commands still wait.");
  };
  return [
    h("div.row", h("span.hint", "No worker is running."), actions.button("Apply now", apply)),
    actions.outcome(),
  ];
}
