// Answering a message, from whichever panel shows it.

import { h } from "./dom.js";
import { Draft } from "./fields.js";

export const replyDraft = (panel, id) => new Draft(panel, `reply ${id}`);

/** The ids of the messages to which the reader has begun a reply. */
export const repliesBegun = (panel) => Draft.namesAfter(panel, "reply ").map(Number);

/** The arguments of `message.send`. `as_person` has an agent's answer listed as needing the reader. */
export const replyTo = (id, text) => ({ text, reply_to: id, as_person: true });

export function replyBox(message, panel) {
  const { id, sender, is_open: isOpen } = message;
  const { actions } = panel;
  const draft = replyDraft(panel, id);
  const send = (text) =>
    actions.send("message.send", replyTo(id, text), () => "The reply was sent.");
  const reply = () => draft.sendWith(send, "Write a reply first.");
  const markRead = () => actions.send("message.ack", { message_ids: [id] }, () => null);
  const box = { rows: 1, placeholder: "Your reply. Ctrl+Enter sends it." };
  return [
    draft.field("textarea", `Reply to ${sender ?? "the question"}`, box, () => actions.run(reply)),
    actions.button("Reply", reply, { class: "primary" }),
    isOpen && message.reply_to && actions.button("Mark read", markRead),
    !isOpen && draft.isChanged && actions.button("Discard", async () => draft.forget()),
    h("p.hint", message.answer_goes_to),
  ];
}
