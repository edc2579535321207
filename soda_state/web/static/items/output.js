// One output, whole. A session of a fleet's agent is shown as what it said and ran.

import { toItem } from "../address.js";
import { h } from "../dom.js";
import { marked, matchedWords } from "../match.js";
import { Pages } from "../paging.js";
import { usage } from "../panels/outputs.js";
import { empty, facts, heading, link, taskLink, when } from "../parts.js";
import { longText } from "../text.js";

const ENTRIES = 100;
const ENTRY_BYTES = 100_000;
const KINDS = { said: "said", call: "ran", result: "got", error: "error", text: "printed" };

export const title = "Output";
export const changesWith = /^output\.update/;

export const isSession = ({ output_path: path }) => path?.includes("/outputs/fleet/");

/** A search reads an output's content, so that is what shows its match. */
export async function load(panel) {
  const { ask, item } = panel;
  const output = await ask("output.show", { output_id: Number(item.id) || item.id });
  if (!isSession(output) || item.match) return { output };
  const { offset } = entryPages(panel);
  const args = { output_id: output.id, offset, limit: ENTRIES, max_bytes: ENTRY_BYTES };
  return { output, transcript: await ask("output.transcript", args) };
}

export function draw({ output, transcript }, panel) {
  return [
    heading(`${transcript ? "Transcript" : title} ${output.id}`),
    facts(
      output.actor,
      output.agent_type,
      output.task_id && taskLink(output.task_id),
      ...usage(output),
      output.created_at && when(output.created_at),
      output.output_path && h("code", output.output_path),
      isSession(output) && !transcript && link(toItem({ output: output.id }), "as a transcript"),
    ),
    longText(output.summary, 2000, matchedWords()),
    transcript ? session(transcript, entryPages(panel)) : content(output),
  ];
}

const entryPages = (panel) => Pages.inPanel(panel, "entries", ENTRIES);

function content({ content: text }) {
  if (!text) return empty("It has no content.");
  return h("pre.content", { tabindex: 0 }, marked(text, matchedWords()));
}

function session({ entries, total, is_whole: isWhole }, pages) {
  const row = ({ kind, text }, at) =>
    h(
      "li.entry",
      { "data-key": pages.offset + at, "data-kind": kind },
      h("span.aside", KINDS[kind]),
      longText(text, kind === "said" || kind === "text" ? 4000 : 700),
    );
  return [
    !isWhole && h("p.warning", "Its file has been deleted, so this is only its end."),
    total === 0 && empty("It has printed nothing."),
    pages.controls(total),
    h("ol.transcript", entries.map(row)),
    pages.controls(total),
  ];
}
