// The commits of the run on the page, and what is uncommitted in the main checkout.

import { h } from "../dom.js";
import { clip, count } from "../format.js";
import { Pages } from "../paging.js";
import { commitLink, empty, facts, heading } from "../parts.js";
import { shownRun } from "../runs.js";

const COMMITS = 5;

export const title = "Code";
export const changesWith = /^(git|worktree|run)\.|^task\.(commit|land|approve|revert)/;

export async function load(panel) {
  const run = await shownRun(panel);
  return { run, ...(await panel.ask("git.state", { run_id: run?.id })) };
}

export function draw(
  { run, branch, staged, unstaged, untracked, conflicted, commits, diff },
  panel,
) {
  const pages = Pages.inPanel(panel, "commits", COMMITS, commits.length);
  const uncommitted = Object.entries({ conflicted, staged, unstaged, untracked })
    .filter(([, paths]) => paths.length > 0)
    .map(([state, paths]) => `${paths.length} ${state}`);
  return [
    heading(title, h("code.aside", run?.branch ?? branch ?? "detached")),
    facts(
      diff && count(commits.length, "commit"),
      diff && `${count(diff.files.length, "file")}, +${diff.insertions} −${diff.deletions}`,
      `${uncommitted.join(", ") || "nothing uncommitted"} in the main checkout`,
    ),
    commits.length ? h("ul.commits", pages.of(commits).map(row)) : empty("No new commits."),
    pages.controls(commits.length),
  ];
}

function row({ id, author, subject }) {
  return h("li", { title: author, "data-key": id }, commitLink(id), h("span", clip(subject, 200)));
}
