// A commit's diff, file by file.

import { h } from "./dom.js";
import { empty, moreButton } from "./parts.js";

const FIRST_BYTES = 200_000;
const MOST_BYTES = 2 ** 28;
const OPEN_FILES = 8;
const OPEN_LINES = 300;
const LINE_KINDS = { "+": "added", "-": "removed", "@": "hunk" };

/** A commit never changes, so it is fetched once. */
export async function loadCommit({ ask, state }, commit, base) {
  const args = { commit, base, max_bytes: state.diffBytes ?? FIRST_BYTES };
  const key = JSON.stringify(args);
  if (state.commit?.key !== key) state.commit = { key, ...(await ask("git.show", args)) };
  return state.commit;
}

export function drawDiff({ commit, patch, is_cut: isCut }, panel) {
  if (!patch) return empty("No file changes.");
  const diffBytes = Math.min((panel.state.diffBytes ?? FIRST_BYTES) * 5, MOST_BYTES);
  return [
    h(
      "div.diff",
      { "data-key": commit },
      patch
        .split(/(?:^|\n)diff --git /)
        .slice(1)
        .map(file),
    ),
    isCut && moreButton("The diff goes on. Show more", () => panel.choose({ diffBytes })),
  ];
}

function file(text, at) {
  const [names, ...lines] = text.replace(/\n$/, "").split("\n");
  const firstHunk = lines.findIndex((line) => line.startsWith("@@"));
  const [header, body] = firstHunk < 0 ? [lines, []] : [lines.splice(0, firstHunk), lines];
  const notes = header.filter((line) => !/^(index|---|\+\+\+|similarity) /.test(line));
  const counted = (mark) => body.filter((line) => line[0] === mark).length;
  return h(
    "details.file",
    { open: at < OPEN_FILES && body.length <= OPEN_LINES && "" },
    h(
      "summary",
      h("code", names.match(/^a\/(.*) b\/\1$/)?.[1] ?? names),
      h("span.counts", h("ins", `+${counted("+")}`), " ", h("del", `−${counted("-")}`)),
    ),
    h(
      "pre",
      notes.map((note) => h("span.hunk", note)),
      body.map((line) => h(`span.${LINE_KINDS[line[0]] ?? "same"}`, line.replace(/\r$/, ""))),
    ),
  );
}
