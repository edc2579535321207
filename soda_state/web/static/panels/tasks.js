// Tasks by state, with who holds them.

import { h } from "../dom.js";
import { clip, duration, moment } from "../format.js";
import { badge, empty, heading, showAll, when } from "../parts.js";

const CARDS = 4;
const MOST_CARDS = 500;

export const title = "Tasks";
export const changesWith = /^(task|tracker|run|git)\./;

export const load = ({ project }) => project.ask("task.state");

export function draw(state, panel) {
  const total = state.open.length + state.closed.length;
  if (total === 0) return [heading(title), empty("No tasks yet.")];
  const comments = Map.groupBy(state.comments, (comment) => comment.task_id);
  const parents = new Set(state.open.map((task) => task.parent));
  const cardOf = (task) => card(task, comments.get(task.id) ?? [], parents.has(task.id));
  return [
    heading(
      title,
      h("span.aside", `${state.closed.length} of ${total} closed`),
      h("progress", { value: state.closed.length, max: total, "aria-label": "Tasks closed" }),
    ),
    h(
      "div.task-columns",
      columnsOf(state).map((one) => column(one, cardOf, panel)),
    ),
  ];
}

/** Each task is in one column. Blocked has the rest, so also parents whose children are open. */
function columnsOf({ open, ready, closed }) {
  const readyIds = new Set(ready.map(({ id }) => id));
  const isInProgress = (task) =>
    task.claimed_by || ["in_progress", "needs_review"].includes(task.status);
  const newestFirst = (a, b) => (b.closed_at ?? "").localeCompare(a.closed_at ?? "");
  return [
    ["Ready", "plain", ready.filter((task) => !isInProgress(task))],
    ["In progress", "active", open.filter(isInProgress)],
    ["Blocked", "warn", open.filter((task) => !isInProgress(task) && !readyIds.has(task.id))],
    ["Closed", "good", closed.toSorted(newestFirst)],
  ];
}

function column([name, tone, tasks], cardOf, { state, redraw }) {
  const shown = tasks.slice(0, state[name] ? MOST_CARDS : CARDS);
  return h(
    "div.task-column",
    { role: "group", "aria-label": name },
    h("h3", h("span.dot", { "data-tone": tone }), name, h("span.aside", tasks.length)),
    shown.map(cardOf),
    shown.length === MOST_CARDS && empty(`These are the first ${MOST_CARDS}.`),
    tasks.length > CARDS && showAll(state, name, tasks.length, redraw),
  );
}

function card(task, comments, hasOpenSubtasks) {
  const isUrgent = task.priority < 2 && task.status !== "closed";
  const comment = ({ author, text, created_at: at }) =>
    h("p.comment", h("b", author ?? "Somebody"), " ", when(at), "\n", clip(text, 2000));
  return h(
    "details.card",
    { "data-key": task.id },
    h(
      "summary",
      h("span.name", clip(task.title, 200)),
      h(
        "span.marks",
        h("code", task.id),
        isUrgent && badge(`P${task.priority}`, "bad"),
        task.status === "needs_review" && badge("review", "warn"),
        task.claimed_by && badge(task.claimed_by, "active"),
      ),
      task.blocked_by.length > 0 &&
        h("span.marks", "waits for ", h("code", task.blocked_by.join(", "))),
      hasOpenSubtasks && h("span.marks", "waits for its subtasks"),
    ),
    h("p.description", clip(task.description, 5000) || "No description."),
    task.claim_expires_at &&
      h("p.lease", `The claim ends in ${duration(moment(task.claim_expires_at) - Date.now())}.`),
    comments.slice(-10).map(comment),
  );
}
