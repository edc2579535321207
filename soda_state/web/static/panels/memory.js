// The project's memory, as the text that it is.

import { h } from "../dom.js";
import { count } from "../format.js";
import { empty, heading } from "../parts.js";

const CHARACTERS = 100_000;

export const title = "Memory";
export const changesWith = /^memory\./;

export const load = ({ project }) => project.ask("memory.read");

export function draw({ text, size_bytes: size }) {
  if (!text.trim()) return [heading(title), empty("Nothing remembered yet.")];
  // Splitting on a group leaves the headings at the odd places.
  const parts = text.slice(-CHARACTERS).split(/^(#{1,6} .*)/m);
  return [
    heading(title, h("span.aside", count(size, "byte"))),
    text.length > CHARACTERS &&
      empty("Only its end is shown. ", h("code", "soda-state memory read"), " gives all."),
    h(
      "pre",
      { tabindex: 0 },
      parts.map((part, at) => (at % 2 ? h("b", part) : part)),
    ),
  ];
}
