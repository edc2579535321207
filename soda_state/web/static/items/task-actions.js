// What a supervisor can do to a task. Only the buttons that fit its state are offered.

import { h } from "../dom.js";
import { Draft } from "../fields.js";
import { heading } from "../parts.js";
import { workInReview } from "./task.js";

const REVIEW_LEASE_SECONDS = 300; // If the page is closed halfway, others soon get the review.

export const title = "Decide";
export const changesWith = /^(task|tracker|settings)\./;

export async function load({ ask, item }) {
  const [task, { settings }] = await Promise.all([
    ask("task.show", { task_id: item.id }),
    ask("settings.list"),
  ]);
  return { task, mayLand: settings.find(({ name }) => name === "remote_landing").value };
}

export function draw({ task, mayLand }, panel) {
  const { actions } = panel;
  const draft = new Draft(panel, `task ${task.id}`);
  const send = (kind, args, said) => actions.send(kind, { task_id: task.id, ...args }, () => said);
  const withReason = (act, ifEmpty) => () =>
    draft.sendWith((text) => act(text.trim() || null), ifEmpty);
  const comment = withReason(
    (text) => send("task.comment", { text }, "Posted."),
    "Write a comment first.",
  );
  const sendBack = withReason(
    (reason) => send("task.request_changes", { reason }, "Sent back."),
    "Write what must change first.",
  );
  const unblock = withReason((reason) => send("task.unblock", { reason }, "Unblocked."));
  const release = withReason((reason) =>
    send("task.release", { reason, force: true }, "Released."),
  );
  const revert = withReason((reason) => revertLanding(task.id, reason, actions));

  const work = workInReview(task);
  const isHeld = task.claimed_by || (task.status === "in_progress" && !work);
  const hasLanded = task.attempts.some(({ ending }) => ending === "landed");
  const landing = (style) => ({ class: style, disabled: !mayLand && "" });
  const box = { rows: 3, placeholder: "A comment, or your reason. Ctrl+Enter posts a comment." };
  return [
    heading(title),
    draft.field("textarea", "Comment or reason", box, () => actions.run(comment)),
    h(
      "div.row",
      work && actions.button("Approve and land", () => approve(work, panel), landing("primary")),
      work && actions.button("Request changes", sendBack),
      task.status === "blocked" && actions.button("Unblock", unblock, { class: "primary" }),
      actions.button("Comment", comment),
      isHeld &&
        actions.button(
          "Release",
          confirmed(`Take it from ${task.claimed_by ?? "its holder"}?`, release),
        ),
      hasLanded &&
        actions.button("Revert", confirmed("Undo what it landed?", revert), landing("danger")),
    ),
    !mayLand && (work || hasLanded) && landingIsOff(work ? "Approving" : "Reverting"),
    actions.outcome(),
  ];
}

const confirmed = (question, work) => async () => (confirm(question) ? work() : null);

function landingIsOff(what) {
  const how = h("code", "soda-state settings set remote_landing true");
  return h("p.hint", `${what} runs the check on the server, which is off. To allow it: `, how);
}

/** The supervisor takes the review and lands it, as a reviewing agent would. */
async function approve({ task_id: taskId, head }, { actions, project }) {
  actions.say("Taking the review…");
  const review = { task_id: taskId, review: true, lease_seconds: REVIEW_LEASE_SECONDS };
  const begun = await actions.complete("task.begin", review);
  if (!begun.task) throw new Error(`It cannot be reviewed now: the work is ${begun.reason}.`);
  const claim = { task_id: taskId, claim_id: begun.claim_id };
  try {
    const { result } = await project.ask("task.attempts", { task_id: taskId });
    if (workInReview(result)?.head !== head)
      throw new Error("Its author has changed it meanwhile. Read the new diff.");
    actions.say("Checking and landing…");
    const { commit, into } = await actions.complete("task.land", claim);
    return `Landed on ${into} as ${commit.slice(0, 7)}.`;
  } catch (error) {
    // A landing that we lost touch with goes on, and needs its claim.
    if (error.code !== "unreachable") await actions.complete("task.release", claim).catch(() => {});
    throw error;
  }
}

async function revertLanding(taskId, reason, actions) {
  actions.say("Checking and reverting…");
  const { commit, into } = await actions.complete("task.revert", { task_id: taskId, reason });
  return `Reverted on ${into} by ${commit.slice(0, 7)}.`;
}
