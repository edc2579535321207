// One message with its replies, and a box for another.

import { h } from "../dom.js";
import { matchedWords } from "../match.js";
import { messageRow } from "../panels/messages.js";
import { empty, heading } from "../parts.js";
import { replyBox } from "../reply.js";

export const title = "Message";
export const changesWith = /^(message|task)\./;

export const load = ({ ask, item }) =>
  ask("message.list", { message_id: Number(item.id) || item.id });

export function draw({ messages: [message] }, panel) {
  if (!message) return [heading(title), empty("There is no such message.")];
  return [
    heading(`${title} ${message.id}`),
    h(
      "ul.rows",
      messageRow(message, matchedWords()),
      message.replies.map((reply) => messageRow(reply)),
    ),
    h("div.reply", replyBox(message, panel)),
    panel.actions.outcome(),
  ];
}
