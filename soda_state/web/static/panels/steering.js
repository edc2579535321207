// The box in which the supervisor comments, writes to an agent, or asks for a pause or an abort.

import { changed, here, replace } from "../address.js";
import { h } from "../dom.js";
import { Draft } from "../fields.js";
import { heading } from "../parts.js";

export const title = "Tell the agents";
export const changesWith = /^(run|message)\.|^task\.(claim|begin)/;

export async function load({ ask }) {
  const [status, { agents }] = await Promise.all([ask("project.status"), ask("project.agents")]);
  return { currentRun: status.run_id, names: agents.map(({ actor }) => actor).toSorted() };
}

export function draw({ currentRun, names }, panel) {
  const { actions } = panel;
  const { to, run = currentRun } = here();
  const isOtherRun = run !== currentRun;
  const draft = new Draft(panel, "input");
  const send = () =>
    draft.sendWith(
      (text) =>
        to
          ? actions.send("message.send", { to, text }, () => `Sent to ${to}.`)
          : actions.send("input.add", { content: text }, describe),
      "Write something first.",
    );
  // A request names the run on the page, so that none affects a run that began a moment ago.
  const request = (label, type, style) => {
    const work = async () => {
      if (type === "abort" && !confirm("Ask the agents to abort this run? That is final.")) return;
      return draft.sendWith((content) =>
        actions.send("input.add", { type, content, run_id: run }, describe),
      );
    };
    return actions.button(label, work, { class: style, disabled: (isOtherRun || !run) && "" });
  };
  const box = { id: "steering", rows: 2, placeholder: "What to tell them. Ctrl+Enter sends it." };
  return [
    heading(title, addressee(to, names)),
    draft.field("textarea", "Message", box, () => actions.run(send)),
    h(
      "div.row",
      actions.button(to ? "Send" : "Comment", send, { class: "primary" }),
      !to && [request("Pause", "pause"), request("Resume", "resume")],
      !to && request("Abort", "abort", "danger"),
    ),
    h("p.hint", hint(to, isOtherRun)),
    actions.outcome(),
  ];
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

function hint(to, isOtherRun) {
  if (to) return "It waits in the inbox until it is read. The Messages tab shows when.";
  if (isOtherRun)
    return "The run shown is not the current one. A comment goes to the current or next.";
  return "These only ask: the run changes once an agent acts on them.";
}

function describe({ type, run_id: runId }) {
  if (runId === null) return "Held for the next run.";
  return type === "comment" ? "Sent." : `The agents are asked to ${type}.`;
}
