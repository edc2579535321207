// One thing that a person told the agents, whichever run it was for.

import { h } from "../dom.js";
import { matchedWords } from "../match.js";
import { badge, empty, facts, heading, when } from "../parts.js";
import { longText } from "../text.js";

export const title = "Input";
export const changesWith = /^input\./;

export const load = ({ ask }) => ask("input.list");

export function draw({ inputs }, { item }) {
  const input = inputs.find(({ id }) => id === Number(item.id));
  if (!input) return [heading(title), empty("There is no such input.")];
  return [
    heading(`${title} ${input.id}`, badge(input.type)),
    longText(input.content, 2000, matchedWords()),
    facts(
      input.actor,
      when(input.created_at),
      input.run_id && ["for run ", h("code", input.run_id)],
      input.consumed_at ? `taken up by ${input.consumed_by ?? "an agent"}` : h("em", "not read"),
    ),
  ];
}
