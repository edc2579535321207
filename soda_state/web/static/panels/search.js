// One search of tasks, comments, messages, outputs, input and the memory.

import { changed, here, toItem } from "../address.js";
import { h } from "../dom.js";
import { searchField } from "../fields.js";
import { marked, matchFields } from "../match.js";
import { Pages } from "../paging.js";
import { empty, facts, heading, taskLink, when } from "../parts.js";
import { toLine } from "./memory.js";

const ROWS = 25;
const SOURCES = {
  task: "Tasks",
  comment: "Comments",
  message: "Messages",
  output: "Outputs",
  input: "Input",
  memory: "Memory",
};

export const title = "Search";
export const changesWith = /^(task|tracker|message|output|input|memory)\./;

export async function load({ ask }) {
  const { q: text, source } = here();
  if (!text?.trim()) return { hits: null };
  return ask("project.search", { ...Pages.inAddress(ROWS).query, text, source });
}

export function draw({ hits, partial }) {
  return [
    heading(title, searchField("Search everything")),
    h("nav.filters", { "aria-label": "Sources" }, [[], ...Object.entries(SOURCES)].map(filter)),
    !hits && empty('"Quotes" keep words together, and auth* matches the start of a word.'),
    partial && empty("Nothing has all the words. These have some."),
    hits?.length === 0 && empty("Nothing was found."),
    hits && [h("ul.rows", hits.slice(0, ROWS).map(row)), Pages.inAddress(ROWS).controlsAfter(hits)],
  ];
}

function filter([source, label = "All"]) {
  const href = changed({ source, page: null });
  return h("a", { href, "aria-current": source === here().source && "true" }, label);
}

function row(hit) {
  const { source, id, task_id: taskId, created_at: at } = hit;
  return h(
    "li",
    { "data-key": `${source} ${taskId} ${id}` },
    h("a.plain", { href: addressOf(hit) }, marked(hit.excerpt, hit.matched)),
    facts(source, hit.actor, taskId && taskLink(taskId), at && when(at)),
  );
}

function addressOf({ source, id, task_id: task, matched }) {
  if (source === "memory") return toLine(id, matched);
  if (source === "task" || source === "comment")
    return toItem({ task, ...matchFields(matched, id) });
  return toItem({ [source]: id, ...matchFields(matched) });
}
