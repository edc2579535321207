// What a run's work produced and cost, and when its tasks landed.

import { toItem } from "../address.js";
import { steps } from "../charts/steps.js";
import { h } from "../dom.js";
import { clip, duration, moment, money } from "../format.js";
import { Pages } from "../paging.js";
import { empty, figures, heading, link } from "../parts.js";
import { shownRun } from "../runs.js";
import { firstLine } from "../text.js";

const ROWS = 15;
const MEASURES = {
  landed: (totals) => totals.landed.toLocaleString(),
  attempts: (totals) => totals.attempts.toLocaleString(),
  reviews: (totals) => totals.reviews.toLocaleString(),
  "failed checks": (totals) => totals.failed_checks.toLocaleString(),
  reverted: (totals) => totals.reverts.toLocaleString(),
  time: (totals) => (totals.seconds ? duration(totals.seconds * 1000) : "–"),
  tokens: (totals) => totals.tokens.toLocaleString(),
  cost: (totals) => money(totals.cost),
};

export const title = "Report";
export const changesWith = /^(task|output|run)\./;

export async function load(panel) {
  const run = await shownRun(panel);
  return { run, ...(await panel.ask("run.report", { run_id: run?.id })) };
}

export function draw(report, panel) {
  const { run, total, by_actor: byActor, by_task: byTask, landings, left_out: leftOut } = report;
  const kept = landings.filter((landing) => !landing.is_reverted);
  const taskName = ({ task_id: id, title }) => link(toItem({ task: id }), clip(title ?? id, 80));
  return [
    heading(title, h("span.aside", run ? firstLine(run.spec_content, 80) : "The whole project")),
    figures(Object.fromEntries(Object.entries(MEASURES).map(([name, of]) => [name, of(total)]))),
    kept.length
      ? landedOverTime(kept, run, Boolean(leftOut?.landings))
      : empty(landings.length ? "All that landed was reverted." : "Nothing has landed yet."),
    table("Agent", byActor, ({ actor }) => actor, panel),
    table("Task", byTask, taskName, panel),
    leftOut?.by_task
      ? empty(`${leftOut.by_task.toLocaleString()} earlier tasks are left out.`)
      : null,
  ];
}

function landedOverTime(landings, run, isPartial) {
  const times = landings.map((landing) => moment(landing.landed_at));
  const start = run && !isPartial ? moment(run.started_at) : times[0];
  const end = Math.max(run?.ended_at ? moment(run.ended_at) : Date.now(), times.at(-1));
  return steps(
    isPartial ? `The last ${times.length} tasks landed` : "Tasks landed",
    times,
    start,
    end,
  );
}

function table(subject, rows, nameOf, panel) {
  if (rows.length === 0) return null;
  const pages = Pages.inPanel(panel, subject, ROWS);
  const row = (totals) =>
    h(
      "tr",
      h("th", { scope: "row" }, nameOf(totals)),
      Object.values(MEASURES).map((of) => h("td", of(totals))),
    );
  const titles = [subject, ...Object.keys(MEASURES)].map((name) => h("th", { scope: "col" }, name));
  return [
    h(
      "div.scrolls",
      { tabindex: 0, "data-key": subject },
      h("table", h("thead", h("tr", titles)), h("tbody", pages.of(rows).map(row))),
    ),
    pages.controls(rows.length),
  ];
}
