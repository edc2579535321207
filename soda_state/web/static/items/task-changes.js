// A task's attempts with their checks, and the diff of the one that landed or awaits review.

import { drawDiff, loadCommit } from "../diff.js";
import { h } from "../dom.js";
import { duration, moment } from "../format.js";
import { pagedRows } from "../paging.js";
import { badge, checkLink, commitLink, empty, facts, heading, stateBadge, when } from "../parts.js";
import { longText } from "../text.js";
import { workInReview } from "./task.js";

const ROWS = 6;

export const title = "Attempts";
export const changesWith = /^task\./;

export async function load(panel) {
  const { attempts } = await panel.ask("task.attempts", { task_id: panel.item.id });
  const work = workInReview({ attempts });
  const landed = attempts.findLast(({ ending }) => ending === "landed");
  const wanted = work ? [work.head, work.into] : landed && [landed.commit];
  // The attempts are worth showing even if the commit or its branch has gone.
  const shown = wanted && (await loadCommit(panel, ...wanted).catch((problem) => ({ problem })));
  return { attempts, shown, caption: work ? "Changes to review" : "Changes that landed" };
}

export function draw({ attempts, shown, caption }, panel) {
  return [
    heading(title),
    attempts.length === 0 && empty("Nobody has begun it with ", h("code", "task begin"), "."),
    pagedRows(panel, "attempts", ROWS, attempts.toReversed(), row),
    shown && h("h3", caption),
    shown && (shown.problem ? h("p.problem", shown.problem.message) : drawDiff(shown, panel)),
  ];
}

function row(attempt) {
  const { actor, ending, commit, head, into, started_at: start, ended_at: end } = attempt;
  return h(
    "li.attempt",
    { "data-key": start },
    h(
      "div.row",
      h("b", `${attempt.is_review ? "Review of" : "Attempt"} ${attempt.attempt} by ${actor}`),
      ending ? stateBadge(ending) : badge("under way", "active"),
    ),
    attempt.note && longText(attempt.note),
    facts(
      ["began ", when(start)],
      end && `took ${duration(moment(end) - moment(start))}`,
      commit && [commitLink(commit), " on ", h("code", into)],
      !commit && head && [commitLink(head, into), " for review"],
      attempt.revert_commit && ["reverted by ", commitLink(attempt.revert_commit)],
      attempt.saved && ["saved to ", h("code", attempt.saved)],
    ),
    attempt.checks.map(({ outcome, seconds, output_path: path }) =>
      facts(["check ", stateBadge(outcome)], duration(seconds * 1000), checkLink(path, "output")),
    ),
  );
}
