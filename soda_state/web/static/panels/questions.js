// What agents have asked a person, each with a box for the reply.

import { h } from "../dom.js";
import { Draft } from "../fields.js";
import { pagedRows } from "../paging.js";
import { badge, facts, heading, taskLink, when } from "../parts.js";
import { longText } from "../text.js";

const ROWS = 3;
const OUT_OF_ATTEMPTS = "soda-state"; // The sender of the question about such a task.

export const title = "Questions";
export const changesWith = /^(message|task)\./;

/** Oldest first, so that a new question never moves the one that is being answered. */
export async function load({ ask }) {
  return (await ask("message.list", { open: true, limit: 10_000 })).messages.toReversed();
}

export function draw(questions, panel) {
  if (questions.length === 0 && !panel.actions.isWarning) return null;
  return [
    heading(title, badge(questions.length, "warn")),
    pagedRows(panel, "questions", ROWS, questions, (question) => row(question, panel)),
    panel.actions.outcome(),
  ];
}

function row({ id, sender, text, task_id: taskId, sent_at: sentAt }, panel) {
  const { actions } = panel;
  const draft = new Draft(panel, `reply ${id}`);
  const send = (text) =>
    actions.send("message.send", { text, reply_to: id }, () => "The reply was sent.");
  // The reply goes first, so that it is there when an agent takes the task.
  const sendAndUnblock = async (text) => {
    await actions.complete("message.send", { text, reply_to: id });
    return actions.send("task.unblock", { task_id: taskId }, () => "Sent, and unblocked.");
  };
  const replyBy = (how) => () => draft.sendWith(how, "Write a reply first.");
  const reply = replyBy(send);
  const box = { rows: 1, placeholder: "Your reply. Ctrl+Enter sends it." };
  return h(
    "li.question",
    { "data-key": id },
    h("div", longText(text, 700), facts(sender, taskId && taskLink(taskId), when(sentAt))),
    h(
      "div.reply",
      draft.field("textarea", `Reply to ${sender ?? "the question"}`, box, () =>
        actions.run(reply),
      ),
      actions.button("Reply", reply, { class: "primary" }),
      sender === OUT_OF_ATTEMPTS && actions.button("Reply and unblock", replyBy(sendAndUnblock)),
    ),
  );
}
