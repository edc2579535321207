// A task: what it asks for, what it is linked to, and all that was said about it.

import { toView } from "../address.js";
import { h } from "../dom.js";
import { duration, moment, words } from "../format.js";
import { pagedRows } from "../paging.js";
import { badge, empty, facts, link, stateBadge, taskLink, when } from "../parts.js";
import { longText } from "../text.js";

const COMMENTS = 20;
const ROWS = 8;

export const title = "Task";
export const changesWith = /^(task|tracker|git)\./;

export const load = ({ ask, item }) => ask("task.show", { task_id: item.id });

export const workInReview = ({ attempts }) =>
  attempts.findLast(({ ending }) => ending === "review_requested");

export function draw(task, panel) {
  const { id, children, links, comments } = task;
  const linked = (other) => (other === id ? "this" : taskLink(other));
  const linkRow = ({ source, type, target }) =>
    h("li", h("p", linked(source), ` ${words(type)} `, linked(target)));
  const part = (name, size, items, row, ...more) =>
    items.length > 0 &&
    h(
      "div.stack",
      { "data-key": name },
      h("h3", name, h("span.aside", items.length), more),
      pagedRows(panel, name, size, items, row),
    );
  return [
    h(
      "header",
      h("h2.subject", task.title),
      stateBadge(workInReview(task) ? "review" : task.status),
    ),
    facts(
      h("code", id),
      `P${task.priority}`,
      task.issue_type,
      task.parent && ["part of ", taskLink(task.parent)],
      task.assignee && `for ${task.assignee}`,
      ["created ", when(task.created_at)],
      holder(task),
      task.tags.length > 0 && task.tags.map((tag) => badge(tag, "plain")),
    ),
    task.description ? longText(task.description, 2000) : empty("No description."),
    part(
      "Subtasks",
      ROWS,
      children,
      childRow,
      link(toView("dependencies", { root: id }), "picture"),
    ),
    part("Links", ROWS, links, linkRow),
    part("Comments", COMMENTS, comments.toReversed(), commentRow),
  ];
}

function holder({ claimed_by: actor, claim_expires_at: end }) {
  return actor && `held by ${actor}, whose lease ends in ${duration(moment(end) - Date.now())}`;
}

function childRow({ id, title, status }) {
  return h("li", { "data-key": id }, h("div.row", taskLink(id), title, stateBadge(status)));
}

function commentRow({ author, text, created_at: at }) {
  return h(
    "li.comment",
    { "data-key": at },
    facts(h("b", author ?? "Somebody"), when(at)),
    longText(text, 1000),
  );
}
