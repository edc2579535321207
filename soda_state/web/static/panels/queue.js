// How deep the queue is, and how long commands take from acceptance to receipt.

import { h } from "../dom.js";
import { clockTime, count, duration, moment } from "../format.js";
import { empty, heading, when } from "../parts.js";
import { plot } from "../plot.js";

const COMMANDS = 100;

export const title = "Queue";
export const changesWith = /./;

export async function load({ project }) {
  const [{ worker }, backlog, { entries }] = await Promise.all([
    project.ask("project.status"),
    project.ask("queue.list", { limit: COMMANDS }),
    project.ask("journal.list", { limit: COMMANDS }),
  ]);
  return { worker, backlog, entries };
}

export function draw({ worker, backlog, entries }, panel) {
  const latencies = entries.map((entry) => entry.wait_ms + entry.duration_ms);
  const sorted = latencies.toSorted((a, b) => a - b);
  const percentile = (share) =>
    sorted.length ? duration(sorted[Math.ceil(share * sorted.length) - 1]) : "–";
  const figure = (value, name) => h("div", h("dt", name), h("dd", value));
  const [next] = backlog.commands;
  return [
    heading(
      title,
      entries.length > 0 && h("span.aside", `last ${count(entries.length, "command")}`),
    ),
    h(
      "dl.figures",
      figure(backlog.depth.toLocaleString(), "waiting"),
      figure(percentile(0.5), "median latency"),
      figure(percentile(0.95), "95th percentile"),
    ),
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

function applyOffer({ project, state, refresh }) {
  const onclick = async () => {
    const receipt = await project
      .send("queue.wait", { wait_seconds: 30 })
      .catch((error) => ({ error }));
    state.applyError = receipt.error?.message ?? (receipt.result.depth > 0 && receipt.warnings?.[0]);
    refresh();
  };
  return h(
    "div.row",
    h("span.hint", "No worker is running."),
    h("button", { type: "button", onclick }, "Apply now"),
    state.applyError && h("p.problem", state.applyError),
  );
}
