// The project's memory, as the text that it is. Its own tab can search it.

import { here, toView } from "../address.js";
import { h } from "../dom.js";
import { searchField } from "../fields.js";
import { count } from "../format.js";
import { marked, matchedWords, matchFields } from "../match.js";
import { Pages } from "../paging.js";
import { empty, heading, link } from "../parts.js";

const LAST_LINES = 10;
const PAGE_LINES = 120;

export const title = "Memory";
export const changesWith = /^memory\./;

export const load = ({ ask }) => ask("memory.read");

export const toLine = (number, words) =>
  toView("memory", { page: Math.ceil(number / PAGE_LINES), ...matchFields(words, number) });

export function draw({ text, size_bytes: size }) {
  if (!text.trim()) return [heading(title), empty("Nothing remembered yet.")];
  const lines = text
    .trimEnd()
    .split(/\r?\n/)
    .map((content, at) => ({ content, number: at + 1 }));
  if (here().view === "memory") return whole(lines);
  return [
    heading(title, h("span.aside", count(size, "byte"))),
    h("pre", { tabindex: 0 }, lines.slice(-LAST_LINES).map(plain)),
    lines.length > LAST_LINES &&
      h("div.links", link(toView("memory"), `All ${count(lines.length, "line")}`)),
  ];
}

function whole(lines) {
  const fold = (text) => text.normalize("NFKC").toLowerCase();
  const words = fold(here().q ?? "").split(/\s+/);
  const found = lines.filter(({ content }) => words.every((word) => fold(content).includes(word)));
  const pages = Pages.inAddress(PAGE_LINES);
  const numbered = (line) => h("span.line", { "data-number": line.number }, plain(line));
  return [
    heading(title, searchField("Search the memory")),
    found.length ? h("pre", pages.of(found).map(numbered)) : empty("No line has all those words."),
    pages.controls(found.length),
  ];
}

function plain({ content, number }) {
  const text = number >= Number(here().at) ? marked(content, matchedWords()) : content;
  return [/^#{1,6} /.test(content) ? h("b", text) : text, "\n"];
}
