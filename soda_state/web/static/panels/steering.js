// The box in which the supervisor comments, writes to an agent, or pauses or aborts the run.

import { changed, here, replace } from "../address.js";
import { h } from "../dom.js";
import { Draft } from "../fields.js";
import { heading } from "../parts.js";

export const title = "Tell the agents";
export const changesWith = /^(run|input|message)\.|^task\.(claim|begin)/;

export async function load({ ask }) {
  const [status, { agents }] = await Promise.all([ask("project.status"), ask("project.agents")]);
  return { status, names: agents.map(({ actor }) => actor).toSorted() };
}

export function draw({ status, names }, panel) {
  const { actions } = panel;
  const { to, run = status.run_id } = here();
  const isOtherRun = run !== status.run_id;
  const isRunning = status.run_status === "running";
  const draft = new Draft(panel, "input");
  const said = ({ run_id: runId }) => (runId === null ? "Held for the next run." : "Sent.");
  const send = () =>
    draft.sendWith(
      (text) =>
        to
          ? actions.send("message.send", { to, text, as_person: true }, () => `Sent to ${to}.`)
          : actions.send("input.add", { content: text }, said),
      "Write something first.",
    );
  // The input goes first, since it stops the work at once and an aborted run takes none.
  // Both commands name the run on the page, so that neither affects one that began a moment ago.
  const control = (label, done, { isOff, changesStatus, question, style }) => {
    const type = label.toLowerCase();
    const work = async () => {
      if (question && !confirm(question)) return null;
      await draft.sendWith((content) =>
        actions.complete("input.add", { type, content, run_id: run }),
      );
      return changesStatus ? actions.send(`run.${type}`, { run_id: run }, () => done) : done;
    };
    return actions.button(label, work, { class: style, isOff: isOff || isOtherRun || !run });
  };
  const box = { id: "steering", rows: 2, placeholder: "What to tell them. Ctrl+Enter sends it." };
  return [
    heading(title, addressee(to, names)),
    draft.field("textarea", "Message", box, () => actions.run(send)),
    h(
      "div.row",
      actions.button(to ? "Send" : "Comment", send, { class: "primary" }),
      !to && [
        control("Pause", "Paused.", { isOff: !isRunning, changesStatus: true }),
        control("Resume", "Resumed.", {
          isOff: isRunning && !status.stop_request,
          changesStatus: !isRunning,
        }),
        control("Abort", "Aborted.", {
          changesStatus: true,
          question: "Abort this run? That is final.",
          style: "danger",
        }),
      ],
    ),
    h("p.hint", hint(to, isOtherRun, status)),
    actions.outcome(),
  ];
}

/** For another panel: it addresses this panel's box to the actor, and moves there. */
export function writeButton(actor) {
  const onclick = () => {
    replace(changed({ to: actor }));
    document.querySelector("#steering")?.focus();
  };
  return h("button.more", { type: "button", "aria-label": `Write to ${actor}`, onclick }, "Write");
}

function addressee(to, names) {
  const onchange = ({ target }) => replace(changed({ to: target.value }));
  const option = (value, label) =>
    h("option", { value, selected: value === (to ?? "") && "", "data-key": value }, label);
  const agents = [...new Set([...names, to])].filter((name) => name && name !== "all");
  return h(
    "select",
    { "aria-label": "To", onchange },
    option("", "To the run"),
    option("all", "To every agent"),
    agents.map((name) => option(name, `To ${name}`)),
  );
}

function hint(to, isOtherRun, { run_id: runId, run_status: state, stop_request: request }) {
  if (to) return "It waits in the inbox until it is read. A reply comes to Needs you.";
  if (isOtherRun)
    return "The run shown is not the current one. A comment goes to the current or next.";
  if (!runId) return "No run is current. A comment is held for the next.";
  if (state === "paused" || request) return "No task begins until you resume.";
  return "Pause and Abort stop a fleet's agents, whose work is saved. A paused fleet waits for Resume.";
}
