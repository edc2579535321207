// The words that a search found, which the address carries to the place where they are.

import { here } from "./address.js";
import { h } from "./dom.js";

/** The address's fields for a hit. `at` is the place of its comment, or the number of its line. */
export const matchFields = (words, at) => ({ match: words.join("\n"), at });

export const matchedWords = () => here().match?.split("\n") ?? [];

export function marked(text, words = []) {
  if (words.length === 0) return text;
  const literals = words
    .toSorted((a, b) => b.length - a.length)
    .map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  return text
    .split(new RegExp(`(${literals.join("|")})`))
    .map((part, at) => (at % 2 ? h("mark", { tabindex: -1 }, part) : part));
}

const revealed = new WeakMap();

/** Move to the first match in `parent`, once, since the reader may then go elsewhere. */
export function revealMatch(parent) {
  const { match, at } = here();
  const mark = match && parent.querySelector("mark");
  if (!mark || revealed.get(parent) === `${at} ${match}`) return;
  revealed.set(parent, `${at} ${match}`);
  mark.closest("details")?.setAttribute("open", "");
  mark.focus({ preventScroll: true });
  mark.scrollIntoView({ block: "center" });
}
