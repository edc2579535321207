// All that a check or a hook has printed.

import { h } from "../dom.js";
import { count } from "../format.js";
import { empty, heading, moreButton } from "../parts.js";
import { log } from "../text.js";

const FIRST_BYTES = 200_000;
const MOST_BYTES = 2 ** 28;

export const title = "Check output";
export const changesWith = /^task\./;

export function load({ ask, item, state }) {
  return ask("task.check_output", { output_path: item.id, max_bytes: state.bytes ?? FIRST_BYTES });
}

export function draw({ text, size_bytes: size, is_cut: isCut }, panel) {
  const bytes = Math.min((panel.state.bytes ?? FIRST_BYTES) * 5, MOST_BYTES);
  return [
    heading(title, h("span.aside", count(size, "byte"))),
    isCut && moreButton("The middle is left out. Show more", () => panel.choose({ bytes })),
    text ? log(text) : empty("It has printed nothing."),
  ];
}
