// One output, whole.

import { h } from "../dom.js";
import { usage } from "../panels/outputs.js";
import { empty, facts, heading, taskLink, when } from "../parts.js";
import { longText } from "../text.js";

export const title = "Output";
export const changesWith = /^output\.update/;

export const load = ({ ask, item }) =>
  ask("output.show", { output_id: Number(item.id) || item.id });

export function draw(output) {
  return [
    heading(`${title} ${output.id}`),
    facts(
      output.actor,
      output.agent_type,
      output.task_id && taskLink(output.task_id),
      ...usage(output),
      output.created_at && when(output.created_at),
      output.output_path && h("code", output.output_path),
    ),
    longText(output.summary, 2000),
    output.content
      ? h("pre.content", { tabindex: 0 }, output.content)
      : empty("It has no content."),
  ];
}
