// Every message between agents and people, and who has read it.

import { h } from "../dom.js";
import { Pages } from "../paging.js";
import { badge, empty, facts, heading, taskLink, when } from "../parts.js";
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
    h("ul.rows", messages.map(row)),
    Pages.inAddress(ROWS).controls(total),
  ];
}

function row(message) {
  return h(
    "li",
    { "data-key": message.id },
    h(
      "div.row",
      h("b", `${message.sender ?? "human"} → ${message.to}`),
      message.is_open && badge("open question", "warn"),
    ),
    longText(message.text, 700),
    facts(
      `message ${message.id}`,
      message.reply_to && `in reply to ${message.reply_to}`,
      message.task_id && taskLink(message.task_id),
      when(message.sent_at),
      message.to !== "human" && readers(message.read_by),
    ),
  );
}

const readers = (names) => (names.length ? `read by ${names.join(", ")}` : h("em", "not read yet"));
