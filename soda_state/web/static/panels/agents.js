// The agents outside a fleet: who holds what, since when, and when each was last heard from.

import { h } from "../dom.js";
import { since } from "../format.js";
import { pagedRows } from "../paging.js";
import { empty, facts, heading, taskLink, when } from "../parts.js";
import { writeButton } from "./steering.js";

const ROWS = 4;

export const title = "Agents";
export const changesWith = /./;

/** By name, so that rows stay put while their agents work. */
export async function load({ ask }) {
  const { agents } = await ask("project.agents");
  const isIdle = (agent) => agent.holds.length === 0;
  const byName = (a, b) => a.actor.localeCompare(b.actor, [], { numeric: true });
  return agents
    .filter(({ slot }) => !slot)
    .toSorted((a, b) => isIdle(a) - isIdle(b) || byName(a, b));
}

export function draw(agents, panel) {
  const working = agents.filter(isWorking).length;
  return [
    heading(title, agents.length > 0 && h("span.aside", `${working} of ${agents.length} at work`)),
    agents.length === 0 && empty("None has been heard from, outside a fleet."),
    pagedRows(panel, "agents", ROWS, agents, row),
  ];
}

const isWorking = ({ holds }) => holds.some((held) => !held.is_expired);

function row(agent) {
  const { actor, holds, last_heard_at: heardAt, last_kind: kind } = agent;
  const tone = isWorking(agent) ? "active" : holds.length ? "warn" : "plain";
  return h(
    "li",
    { "data-key": actor },
    h("div.row", h("span.dot", { "data-tone": tone }), h("b", actor), writeButton(actor)),
    facts(
      ...holds.map(holding),
      heardAt ? h("span", { title: kind }, "heard from ", when(heardAt)) : "not heard from lately",
    ),
  );
}

function holding({ task_id: id, title, since: start, expires_at: end, is_expired: isExpired }) {
  if (isExpired)
    return [h("em", "its lease on "), taskLink(id, title), h("em", " expired ", when(end))];
  return ["holds ", taskLink(id, title), start && ` for ${since(start)}`];
}
