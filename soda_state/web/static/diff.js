// A commit's diff: the list of its files, and then each file's lines with their numbers.

import { h } from "./dom.js";
import { count } from "./format.js";
import { Pages } from "./paging.js";
import { empty, moreButton } from "./parts.js";

const FIRST_BYTES = 200_000;
const MOST_BYTES = 2 ** 28;
const FILES = 50;
const OPEN_FILES = 8;
const OPEN_LINES = 300;
const LINE_KINDS = { "+": "added", "-": "removed", " ": "same" };
const HUNK = /^@@ -(\d+)\S* \+(\d+)/;
const WORTH_NOTING = /^(old mode|new mode|Binary files) /;

/** A commit never changes, so it is fetched once. Only a file that was cut is fetched again. */
export async function loadCommit({ ask, state }, commit, base) {
  const args = { commit, base, by_file: true, max_bytes: FIRST_BYTES };
  const key = JSON.stringify(args);
  if (state.commit?.key !== key) state.commit = { key, ...(await ask("git.show", args)) };
  for (const file of state.commit.files.filter(({ isWanted }) => isWanted)) {
    const bytes = Math.min(Math.max(file.patch.length, FIRST_BYTES) * 5, MOST_BYTES);
    const { files } = await ask("git.show", { ...args, path: file.path, max_bytes: bytes });
    Object.assign(file, files[0], { isWanted: false });
  }
  return state.commit;
}

export function drawDiff({ commit, files }, panel) {
  if (files.length === 0) return empty("No file changes.");
  const pages = Pages.inPanel(panel, `files of ${commit}`, FILES);
  const shown = pages.of(files);
  return h(
    "div.diff",
    { "data-key": commit },
    files.length > 1 &&
      h("ul.files", { "aria-label": count(files.length, "file") }, shown.map(listed)),
    pages.controls(files.length),
    shown.map((file, at) => opened(file, at < OPEN_FILES, panel)),
  );
}

function listed(file, at) {
  const onclick = ({ target }) => {
    const details = target.closest(".diff").querySelectorAll(".file")[at];
    details.open = true;
    details.scrollIntoView();
    details.querySelector("summary").focus();
  };
  return h("li", moreButton(h("code", nameOf(file)), onclick), counts(file));
}

const nameOf = ({ path, old_path: oldPath }) => (oldPath ? `${oldPath} → ${path}` : path);

function counts({ status, insertions, deletions }) {
  return h(
    "span.counts",
    status !== "modified" && `${status} `,
    insertions === null ? "binary" : [h("ins", `+${insertions}`), " ", h("del", `−${deletions}`)],
  );
}

function opened(file, isEarly, panel) {
  const lines = numbered(file.patch);
  const showMore = () => {
    file.isWanted = true;
    panel.refresh();
  };
  return h(
    "details.file",
    { "data-key": file.path, open: isEarly && lines.length <= OPEN_LINES && "" },
    h("summary", h("code", nameOf(file)), counts(file)),
    lines.length > 0 && h("pre", lines),
    file.is_cut && moreButton("This file goes on. Show more", showMore),
  );
}

/** The numbers are attributes, which the style shows, so that copied code comes without them. */
function numbered(patch) {
  let numbers = null; // Those of the next line, in the old file and the new. A header has none.
  return patch
    .replace(/\r?\n$/, "")
    .split(/\r?\n/)
    .flatMap((line) => {
      const [hunk, kind] = [line.match(HUNK), LINE_KINDS[line[0]]];
      if (hunk) numbers = { old: Number(hunk[1]), new: Number(hunk[2]) };
      if (line.startsWith("diff --git ")) numbers = null;
      if (!numbers && !WORTH_NOTING.test(line)) return [];
      if (!kind) return h("span.hunk", line);
      const places = {
        "data-old": kind !== "added" && numbers.old++,
        "data-new": kind !== "removed" && numbers.new++,
      };
      return h(`span.${kind}`, places, line);
    });
}
