// A task's attempts with their checks, and the diff of the one that landed or awaits review.

import { toItem } from "../address.js";
import { drawDiff, loadCommit } from "../diff.js";
import { h } from "../dom.js";
import { duration, moment } from "../format.js";
import { pagedRows } from "../paging.js";
import {
  badge,
  checkLink,
  commitLink,
  empty,
  facts,
  heading,
  link,
  stateBadge,
  when,
} from "../parts.js";
import { longText } from "../text.js";
import { isSession } from "./output.js";
import { workInReview } from "./task.js";

const ROWS = 6;

export const title = "Attempts";
export const changesWith = /^(task|output)\./;

export async function load(panel) {
  const [{ attempts }, { outputs }] = await Promise.all(
    ["task.attempts", "output.list"].map((kind) => panel.ask(kind, { task_id: panel.item.id })),
  );
  const sessions = new Set(outputs.filter(isSession).map(({ id }) => id));
  const work = workInReview({ attempts });
  const landed = attempts.findLast(({ ending }) => ending === "landed");
  const wanted = work ? [work.head, work.into] : landed && [landed.commit];
  // The attempts are worth showing even if the commit or its branch has gone.
  const shown = wanted && (await loadCommit(panel, ...wanted).catch((problem) => ({ problem })));
  return { attempts, sessions, shown, caption: work ? "Changes to review" : "Changes that landed" };
}

export function draw({ attempts, sessions, shown, caption }, panel) {
  return [
    heading(title),
    attempts.length === 0 && empty("Nobody has begun it with ", h("code", "task begin"), "."),
    pagedRows(panel, "attempts", ROWS, attempts.toReversed(), (one) => row(one, sessions)),
    shown && h("h3", caption),
    shown && (shown.problem ? h("p.problem", shown.problem.message) : drawDiff(shown, panel)),
  ];
}

function row(attempt, sessions) {
  const { actor, ending, commit, head, into, started_at: start } = attempt;
  const end = attempt.review_requested_at ?? attempt.ended_at;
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
      ...attempt.output_ids.filter((id) => sessions.has(id)).map(transcriptLink),
    ),
    attempt.checks.map((check) => checkRow("check ", check)),
    attempt.revert_checks.map((check) => checkRow("its revert's check ", check)),
  );
}

function checkRow(name, { outcome, seconds, output_path: path }) {
  return facts([name, stateBadge(outcome)], duration(seconds * 1000), checkLink(path, "output"));
}

function transcriptLink(id, at, all) {
  return link(toItem({ output: id }), all.length > 1 ? `transcript ${at + 1}` : "transcript");
}
