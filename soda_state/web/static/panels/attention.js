// What needs a person, most urgent first, each with the means to deal with it.

import { toItem } from "../address.js";
import { h } from "../dom.js";
import { Draft } from "../fields.js";
import { clip } from "../format.js";
import { badge, empty, facts, heading, messageLink, moreButton, taskLink, when } from "../parts.js";
import { repliesBegun, replyBox, replyDraft, replyTo } from "../reply.js";
import { longText, withCode } from "../text.js";

const ROWS = 5;
const MOST = 10_000;
// Each reason has a name, a tone and its controls. The order is that of `project.attention`.
const REASONS = {
  target_failing: ["target fails", "bad", advice],
  checkout_in_the_way: ["checkout in the way", "bad", advice],
  left_target: ["left the target", "bad", reopening],
  upstream: ["upstream", "bad", advice],
  paused: ["run paused", "warn", advice],
  budget: ["limit reached", "warn", raising],
  quota: ["quota", "warn", advice],
  question: ["question", "warn", replying],
  out_of_attempts: ["out of attempts", "warn", unblocking],
  review: ["review", "review", (item) => opener(item, "Review it")],
  risky_change: ["risky change", "warn", noting],
  flaky: ["flaky check", "plain", noting],
};

export const title = "Needs you";
export const changesWith = /./;

export async function load(panel) {
  const { ask } = panel;
  const [{ items, total }, { messages }] = await Promise.all([
    ask("project.attention", { limit: MOST }),
    ask("message.list", { open: true, limit: MOST }),
  ]);
  const open = new Map(messages.map((message) => [message.id, message]));
  const listed = items.map((item) => ({ ...item, message: open.get(item.message_id) }));
  const all = [...listed, ...(await settledMeanwhile(listed, panel))];
  const rank = ({ reason }) => Object.keys(REASONS).indexOf(reason);
  return {
    total,
    items: all.toSorted((a, b) => rank(a) - rank(b) || a.since.localeCompare(b.since)),
    budget: items.some(({ reason }) => reason === "budget") && (await ask("run.budget")),
  };
}

/** A question stays while the reader has a reply typed, though somebody else has settled it. */
async function settledMeanwhile(listed, panel) {
  const ids = repliesBegun(panel).filter((id) => !listed.some((item) => item.message_id === id));
  const found = await Promise.all(ids.map((id) => panel.ask("message.list", { message_id: id })));
  return found
    .flatMap(({ messages }) => messages)
    .map((message) => {
      const { id, task_id, sent_at: since } = message;
      return { reason: "question", key: `message ${id}`, message_id: id, task_id, since, message };
    });
}

export function draw({ items, total, budget }, panel) {
  const rows = panel.state.rows ?? ROWS;
  // More urgent items must not push out the one that is being answered.
  const shown = items.filter((item, at) => at < rows || replyDraft(panel, item.message_id).text);
  const left = items.length - shown.length;
  return [
    heading(title, total > 0 ? badge(total, "warn") : empty("Nothing, for now.")),
    h(
      "ul.rows",
      shown.map((item) => row({ ...item, budget }, panel)),
    ),
    left > 0 && moreButton(`${left} more`, () => panel.choose({ rows: rows + 4 * ROWS })),
    panel.actions.outcome(),
  ];
}

function row(item, panel) {
  const { reason, message, task_id: taskId } = item;
  const [name, tone, controls] = REASONS[reason] ?? [reason, "warn", advice];
  const question = reason === "question" ? message : null;
  return h(
    "li.need",
    { "data-key": item.key },
    h(
      "div",
      h(
        "div.row",
        badge(question?.reply_to ? "reply" : name, tone),
        taskId && taskLink(taskId, item.title),
      ),
      longText(question ? question.text : item.text, 700),
      facts(
        question?.sender,
        question?.reply_to && ["in reply to ", messageLink(question.reply_to)],
        when(item.since),
      ),
      question && !question.is_open && howSettled(question),
    ),
    h("div.reply", controls(item, panel)),
  );
}

function howSettled({ replies: [reply] }) {
  const how = reply && `${reply.sender ?? "Somebody"} has answered: ${clip(reply.text, 700)}`;
  return h("p.warning", how ?? "It no longer waits for an answer.");
}

function advice({ action }) {
  return h("p.hint", withCode(action));
}

function opener({ task_id: id }, label) {
  return id && h("a.button", { href: toItem({ task: id }) }, label);
}

function dismisser({ reason, task_id }, { actions }) {
  const dismiss = () => actions.send("project.dismiss", { reason, task_id }, () => "Dismissed.");
  return actions.button("Dismiss", dismiss);
}

function noting(item, panel) {
  return [opener(item, "Look at it"), dismisser(item, panel)];
}

function reopening(item, panel) {
  const { actions } = panel;
  const reopen = () => actions.send("task.reopen", { task_id: item.task_id }, () => "Reopened.");
  return [actions.button("Reopen", reopen), dismisser(item, panel)];
}

function replying({ message }, panel) {
  return message && replyBox(message, panel);
}

function unblocking({ task_id, message_id: id }, panel) {
  const { actions } = panel;
  const draft = replyDraft(panel, id);
  // The advice goes first, so that it is there when an agent takes the task.
  const unblock = async () => {
    if (draft.text.trim())
      await draft.sendWith((text) => actions.complete("message.send", replyTo(id, text)));
    return actions.send("task.unblock", { task_id }, () => "Unblocked.");
  };
  const box = { rows: 1, placeholder: "Advice for the next attempt, if any" };
  return [
    draft.field("textarea", `Advice on ${task_id}`, box, () => actions.run(unblock)),
    actions.button("Unblock", unblock, { class: "primary" }),
  ];
}

function raising({ budget }, panel) {
  const { actions } = panel;
  const [field, label, scale] = limitReached(budget);
  const draft = new Draft(panel, field);
  const said = ({ reached }) => reached ?? "Raised. Start the fleet again to go on.";
  const { run_id, max_cost, max_tokens } = budget;
  // The same time again would not restart the clock, unless the limits are cleared first.
  const others = field === "max_seconds" && { clear: true, max_cost, max_tokens };
  const send = (text) =>
    actions.send("run.limit", { run_id, ...others, [field]: Number(text) * scale }, said);
  const raise = () => draft.sendWith(send, "Write a number first.");
  const box = { type: "number", min: 0, step: "any", placeholder: label };
  return [
    draft.field("input", label, box, () => actions.run(raise)),
    actions.button("Raise", raise, { class: "primary" }),
  ];
}

function limitReached({ cost, max_cost: maxCost, tokens, max_tokens: maxTokens }) {
  if (maxCost && cost >= maxCost) return ["max_cost", "New budget, in dollars", 1];
  if (maxTokens && tokens >= maxTokens) return ["max_tokens", "New limit, in tokens", 1];
  return ["max_seconds", "Hours from now", 3600];
}
