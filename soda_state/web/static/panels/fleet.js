// The run's spending and its pull request, and what each slot of a running fleet is doing.

import { h } from "../dom.js";
import { clip, count, dollars, duration, moment, since } from "../format.js";
import { pagedRows } from "../paging.js";
import { badge, commitLink, empty, facts, heading, stateBadge, taskLink, when } from "../parts.js";
import { shownRun } from "../runs.js";
import { writeButton } from "./steering.js";

const ROWS = 8;
const NEARLY_SPENT = 0.8;

export const title = "Fleet";
export const changesWith = /^(task|output|run)\./;

export async function load(panel) {
  const [run, { slots }] = await Promise.all([shownRun(panel), panel.ask("project.status")]);
  if (!run) return { slots };
  const [budget, { publication }] = await Promise.all([
    panel.ask("run.budget", { run_id: run.id }),
    panel.ask("run.publication", { run_id: run.id }),
  ]);
  return { run, slots, budget, publication };
}

export function draw({ run, slots, budget, publication }, panel) {
  const busy = slots.filter(({ state }) => state !== "idle").length;
  return [
    heading(
      title,
      slots.length > 0
        ? h("span.aside", `${busy} of ${count(slots.length, "slot")} at work`)
        : empty("None is running."),
    ),
    budget && spending(budget, run),
    publication && published(publication),
    pagedRows(panel, "slots", ROWS, slots, row),
  ];
}

function spending(budget, run) {
  const { cost, tokens, max_seconds: seconds, ends_at: endsAt } = budget;
  const now = run.ended_at ? moment(run.ended_at) : Date.now();
  const allowed = seconds * 1000;
  const used = endsAt && Math.min(allowed - (moment(endsAt) - now), allowed);
  return h(
    "div.gauges",
    gauge("Reported cost", cost, budget.max_cost, dollars),
    gauge("Tokens", tokens, budget.max_tokens, (number) => number.toLocaleString()),
    endsAt && gauge("Time", used, allowed, duration),
  );
}

function gauge(name, used, limit, format) {
  const tone = used >= limit ? "bad" : used >= limit * NEARLY_SPENT ? "warn" : "active";
  return h(
    "div.gauge",
    h("p", h("b", format(used)), limit && h("span.aside", ` of ${format(limit)}`)),
    h("span.aside", name.toLowerCase()),
    limit && h("progress", { value: used, max: limit, "aria-label": name, "data-tone": tone }),
  );
}

function published({ url, remote, branch, base, commit, ...publication }) {
  // The forge gave the address, so only a web page's becomes a link.
  const isPage = /^https?:\/\//.test(url ?? "");
  return h(
    "div",
    h(
      "p.row",
      h("b", url ? "Pull request" : "Pushed, with no pull request"),
      isPage ? h("a", { href: url, target: "_blank", rel: "noreferrer" }, url) : url,
      publication.is_merged && badge("merged", "good"),
    ),
    facts(
      [commitLink(commit), " on ", h("code", `${remote}/${branch}`), " for ", h("code", base)],
      ["pushed ", when(publication.published_at)],
    ),
  );
}

function row(slot) {
  const { actor, state, task_id: taskId, activity, active_at: activeAt, tokens, cost } = slot;
  return h(
    "li",
    { "data-key": actor },
    h(
      "div.row",
      h("b", actor),
      stateBadge(state),
      taskId && taskLink(taskId, slot.title),
      writeButton(actor),
    ),
    activity && h("p", clip(activity, 200)),
    facts(
      slot.agent,
      `for ${since(slot.since)}`,
      tokens > 0 && count(tokens, "token"),
      cost !== null && dollars(cost),
      activeAt && ["last active ", when(activeAt)],
    ),
  );
}
