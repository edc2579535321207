// Tasks by stage, with who holds them. Their own tab can search them, and page through one stage.

import { changed, here, toItem, toView } from "../address.js";
import { h } from "../dom.js";
import { searchField } from "../fields.js";
import { capitalised, clip, words } from "../format.js";
import { Pages } from "../paging.js";
import { badge, empty, facts, heading, link, taskLink, toneOf } from "../parts.js";
import { shownRoot } from "../runs.js";

const CARDS = { overview: 3, tab: 8, stage: 40 };

export const title = "Tasks";
export const changesWith = /^(task|tracker|run|git)\./;

export async function load(panel) {
  const { view, stage, q: text, all } = here();
  const isTab = view === "tasks";
  const limit = CARDS[isTab ? (stage ? "stage" : "tab") : "overview"];
  const offset = stage ? Pages.inAddress(limit).offset : 0;
  const args = { root: await shownRoot(panel), everything: Boolean(all), text, limit, offset };
  return { ...(await panel.ask("task.board", args)), isTab, stage, text };
}

export function draw({ root, stages, isTab, stage, text }) {
  const total = stages.reduce((sum, column) => sum + column.total, 0);
  const closed = stages.at(-1).total;
  const chosen = stages.find((column) => column.stage === stage);
  const shown = stages.filter((column) => column.total > 0 || column.stage !== "review");
  return [
    heading(
      title,
      isTab && searchField("Search tasks"),
      total > 0 && [
        h("span.aside", `${closed.toLocaleString()} of ${total.toLocaleString()} closed`),
        h("progress", {
          value: closed,
          max: total,
          "aria-label": "Tasks closed",
          "data-tone": "good",
        }),
      ],
    ),
    isTab &&
      root &&
      facts(["Under ", taskLink(root)], link(changed({ all: 1 }), "show every task")),
    isTab && h("nav.filters", { "aria-label": "Stages" }, [{ total }, ...stages].map(filter)),
    total === 0 && empty(text ? "No task has all those words." : "No tasks yet."),
    total > 0 && !chosen && h("div.task-columns", shown.map(column)),
    chosen && h("div.task-grid", chosen.tasks.map(card)),
    chosen && Pages.inAddress(CARDS.stage).controls(chosen.total),
  ];
}

const nameOf = (stage) => capitalised(words(stage));

function toStage(stage) {
  const { q, root, all } = here();
  return toView("tasks", { q, root, all, stage });
}

function filter({ stage, total }) {
  return h(
    "a",
    { href: toStage(stage), "aria-current": stage === here().stage && "true" },
    stage ? nameOf(stage) : "All",
    h("span.aside", total.toLocaleString()),
  );
}

function column({ stage, total, tasks }) {
  const number = total.toLocaleString();
  return h(
    "div.task-column",
    { role: "group", "aria-label": nameOf(stage), "data-key": stage },
    h("h3", h("span.dot", { "data-tone": toneOf(stage) }), nameOf(stage), h("span.aside", number)),
    tasks.map(card),
    total > tasks.length && h("div.links", link(toStage(stage), `All ${number}`)),
  );
}

function card({ id, title, priority, stage, claimed_by: holder, note }) {
  return h(
    "a.card",
    { href: toItem({ task: id }), "data-key": id },
    h("span.name", clip(title, 120)),
    h(
      "span.marks",
      h("code", id),
      priority < 2 && stage !== "closed" && badge(`P${priority}`, "bad"),
      holder && badge(holder, "active"),
    ),
    note && h("span.marks", note),
  );
}
