// Text of any length. What is left out is always one click away.

import { h } from "./dom.js";
import { clip } from "./format.js";
import { marked } from "./match.js";

/** Its start and its end, which is where a failure gives its reason, opening to the whole. */
export function longText(text, length = 400, words = []) {
  const lines = text.trimEnd().split("\n");
  const most = Math.round(length / 70);
  if (text.length <= length && lines.length <= most) return h("p.said", marked(text, words));
  const half = Math.ceil(most / 2);
  const start = lines
    .slice(0, half)
    .join("\n")
    .slice(0, length / 2);
  const end = lines
    .slice(-half)
    .join("\n")
    .slice(-length / 2);
  return h(
    "details.long",
    h(
      "summary",
      h("span.said", start, lines.length > most ? "\n…\n" : " … ", end),
      h("span.expand", "Show all"),
      h("span.collapse", "Show less"),
    ),
    h("p.said", { tabindex: 0 }, marked(text, words)),
  );
}

export const firstLine = (text, length) => clip(text.match(/[^#\s].*/)?.[0] ?? "", length);

/** One of the server's sentences, whose commands are in backticks. */
export const withCode = (text) =>
  text.split("`").map((part, at) => (at % 2 ? h("code", part) : part));

/** A program's output, whose error may be at either end. */
export const log = (text) => h("div.log", longText(text, 2800));
