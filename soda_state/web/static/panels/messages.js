// Every message between agents and people, and who has read it.

import { h } from "../dom.js";
import { Pages } from "../paging.js";
import { badge, empty, facts, heading, messageLink, taskLink, when } from "../parts.js";
import { longText } from "../text.js";

const ROWS = 20;

export const title = "Messages";
export const changesWith = /^(message|task)\./;

export function load({ ask }) {
  return ask("message.list", { offset: Pages.inAddress(ROWS).offset, limit: ROWS });
}

export function draw({ messages, total }) {
  return [
    heading(title),
    total === 0 && empty("No message yet. Send one from Tell the agents, in the overview."),
    h(
      "ul.rows",
      messages.map((message) => messageRow(message)),
    ),
    Pages.inAddress(ROWS).controls(total),
  ];
}

export function messageRow(message, words) {
  return h(
    "li",
    { "data-key": message.id },
    h(
      "div.row",
      h("b", `${message.sender ?? "human"} → ${message.to}`),
      message.is_open && badge("needs you", "warn"),
    ),
    longText(message.text, 700, words),
    facts(
      messageLink(message.id),
      message.reply_to && ["in reply to ", messageLink(message.reply_to)],
      message.task_id && taskLink(message.task_id),
      when(message.sent_at),
      message.read_by && message.to !== "human" && readers(message.read_by),
    ),
  );
}

const readers = (names) => (names.length ? `read by ${names.join(", ")}` : h("em", "not read yet"));
