// What a supervisor can do to a task. Only the buttons that fit its state are offered.

import { h } from "../dom.js";
import { Draft } from "../fields.js";
import { facts, heading, stateBadge } from "../parts.js";
import { workInReview } from "./task.js";

export const title = "Decide";
export const changesWith = /^(task|tracker|settings)\./;

export async function load({ ask, item }) {
  const [task, { settings }, { landings }] = await Promise.all([
    ask("task.show", { task_id: item.id }),
    ask("settings.list"),
    ask("task.landing_queue"),
  ]);
  return {
    task,
    mayLand: settings.find(({ name }) => name === "remote_landing").value,
    landing: landings.find(({ task_id: id }) => id === task.id),
  };
}

// Each command names the commit or the claim on the page, and is refused if that has changed.
export function draw({ task, mayLand, landing }, panel) {
  const { actions } = panel;
  const work = workInReview(task);
  const draft = new Draft(panel, `task ${task.id}`);
  const send = (kind, args, done) =>
    actions.send(kind, { task_id: task.id, ...args }, ({ status }) =>
      status === "blocked" ? `${done}, and blocked: it has used up its attempts.` : `${done}.`,
    );
  const withReason = (act, ifEmpty) => () =>
    draft.sendWith((text) => act(text.trim() || null), ifEmpty);
  const comment = withReason(
    (text) => send("task.comment", { text }, "Posted"),
    "Write a comment first.",
  );
  const sendBack = withReason(
    (reason) => send("task.request_changes", { reason, head: work.head }, "Sent back"),
    "Write what must change first.",
  );
  const unblock = withReason((reason) => send("task.unblock", { reason }, "Unblocked"));
  const release = withReason((reason) =>
    send("task.release", { reason, force: true, if_claim: task.claim_id ?? "" }, "Released"),
  );
  const close = withReason((message) => closeTask(task, message, actions));
  const reopen = withReason((reason) => send("task.reopen", { reason }, "Reopened"));
  const revert = withReason((reason) => revertLanding(task.id, reason, actions));

  const isHeld = task.claimed_by || (task.status === "in_progress" && !work);
  const hasLanded = task.attempts.some(({ ending }) => ending === "landed");
  const lands = (style) => ({ class: style, isOff: !mayLand || Boolean(landing) });
  const box = { rows: 3, placeholder: "A comment, or your reason. Ctrl+Enter posts a comment." };
  return [
    heading(title),
    work?.needs_person &&
      h("p.warning", `Only a person may approve it, as it ${work.needs_person}.`),
    draft.field("textarea", "Comment or reason", box, () => actions.run(comment)),
    h(
      "div.row",
      work && actions.button("Approve and land", () => approve(work, actions), lands("primary")),
      work && actions.button("Request changes", sendBack),
      task.status === "blocked" && actions.button("Unblock", unblock, { class: "primary" }),
      actions.button("Comment", comment),
      isHeld &&
        actions.button(
          "Release",
          confirmed(`Take it from ${task.claimed_by ?? "its holder"}?`, release),
        ),
      task.status === "closed"
        ? actions.button("Reopen", reopen)
        : !isHeld && actions.button("Close task", close),
      hasLanded &&
        actions.button("Revert", confirmed("Undo what it landed?", revert), lands("danger")),
    ),
    landing && facts(["In the landing queue: ", stateBadge(landing.state)]),
    !mayLand && (work || hasLanded) && landingIsOff(work ? "Approving" : "Reverting"),
    actions.outcome(),
  ];
}

const confirmed = (question, work) => async () => (confirm(question) ? work() : null);

function landingIsOff(what) {
  const how = h("code", "soda-state settings set remote_landing true");
  return h("p.hint", `${what} runs the check on the server, which is off. To allow it: `, how);
}

async function approve({ task_id, head }, actions) {
  actions.say("Checking and landing. This goes on if you leave the page.");
  const { commit, into } = await actions.complete("task.approve", { task_id, head });
  return `Landed on ${into} as ${commit.slice(0, 7)}.`;
}

async function closeTask({ id, claim_id: claimId }, message, actions) {
  const close = (args) =>
    actions.send("task.close", { task_id: id, message, ...args }, () => "Closed.");
  return close().catch((error) => {
    const question = "It has work that has not landed. Close it, and give that work up?";
    if (error.code !== "uncommitted_work" || !confirm(question)) throw error;
    return close({ force: true, if_claim: claimId ?? "" });
  });
}

async function revertLanding(taskId, reason, actions) {
  actions.say("Checking and reverting…");
  const { commit, into } = await actions.complete("task.revert", { task_id: taskId, reason });
  return `Reverted on ${into} by ${commit.slice(0, 7)}.`;
}
