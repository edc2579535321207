// A task: what it asks for, what it is linked to, and all that was said about it.

import { toView } from "../address.js";
import { h } from "../dom.js";
import { duration, moment, words } from "../format.js";
import { marked, matchedWords } from "../match.js";
import { pagedRows } from "../paging.js";
import { badge, empty, facts, link, stateBadge, taskLink, when } from "../parts.js";
import { replyBox, replyDraft } from "../reply.js";
import { longText } from "../text.js";
import { editButton, editor } from "./task-editor.js";

const COMMENTS = 20;
const ROWS = 8;

export const title = "Task";
export const changesWith = /^(task|tracker|git|message)\./;

export const load = ({ ask, item }) => ask("task.show", { task_id: item.id });

export const workInReview = ({ attempts }) =>
  attempts.findLast(({ ending }) => ending === "review_requested");

export function draw(task, panel) {
  const { id, children, links, comments, questions, titles } = task;
  // A search may have led to one of the comments, or else to the task's own words.
  const sought = comments[panel.item.at - 1];
  const wordsIn = (comment) => (comment === sought ? matchedWords() : []);
  const linked = (other) => (other === id ? "this" : taskLink(other, titles[other]));
  const linkRow = ({ source, type, target }) =>
    h("li", h("p", linked(source), ` ${words(type)} `, linked(target)));
  const part = (name, size, items, row, more) =>
    items.length > 0 &&
    h(
      "div.stack",
      { "data-key": name },
      h("h3", name, h("span.aside", items.length), more),
      pagedRows(panel, name, size, items, row, Math.max(items.indexOf(sought), 0)),
    );
  return [
    h(
      "header",
      h("h2.subject", marked(task.title, wordsIn())),
      stateBadge(workInReview(task) ? "review" : task.status),
      editButton(panel),
    ),
    facts(
      h("code", id),
      `P${task.priority}`,
      task.issue_type,
      task.parent && ["part of ", linked(task.parent)],
      task.assignee && `for ${task.assignee}`,
      ["created ", when(task.created_at)],
      holder(task),
      task.tags.length > 0 && task.tags.map((tag) => badge(tag, "plain")),
    ),
    editor(task, panel) ??
      (task.description ? longText(task.description, 2000, wordsIn()) : empty("No description.")),
    panel.actions.outcome(),
    part(
      "Subtasks",
      ROWS,
      children,
      childRow,
      link(toView("dependencies", { root: id }), "picture"),
    ),
    part("Links", ROWS, links, linkRow),
    part("Questions", ROWS, questions.toReversed(), (question) => questionRow(question, panel)),
    part("Comments", COMMENTS, comments.toReversed(), (one) => commentRow(one, wordsIn(one))),
  ];
}

function holder({ claimed_by: actor, claim_expires_at: end }) {
  return actor && `held by ${actor}, whose lease ends in ${duration(moment(end) - Date.now())}`;
}

function childRow({ id, title, status }) {
  return h("li", { "data-key": id }, h("div.row", taskLink(id, title), stateBadge(status)));
}

function questionRow(question, panel) {
  const said = ({ sender, text, sent_at: at }) => [
    facts(h("b", sender ?? "Somebody"), when(at)),
    longText(text, 1000),
  ];
  const wantsBox = question.is_open || replyDraft(panel, question.id).isChanged;
  return h(
    "li.comment",
    { "data-key": question.id },
    said(question),
    question.replies.map((reply) => h("div.answer", said(reply))),
    wantsBox && h("div.reply", replyBox(question, panel)),
  );
}

function commentRow({ author, text, created_at: at }, matched) {
  return h(
    "li.comment",
    { "data-key": at },
    facts(h("b", author ?? "Somebody"), when(at)),
    longText(text, 1000, matched),
  );
}
