// The projects, the state of the connection, and the title of the browser's tab.

import { toProject } from "./address.js";
import { h, harmless, show } from "./dom.js";
import { badge, revealCurrent, toneOf } from "./parts.js";

export function showProjects(projects, statuses, shownId) {
  const navigation = document.querySelector("#projects");
  show(
    navigation,
    projects.map((project) => link(project, statuses.get(project.id), project.id === shownId)),
  );
  revealCurrent(navigation);
  const needs = projects.reduce((sum, { id }) => sum + (statuses.get(id)?.needs ?? 0), 0);
  const name = projects.find(({ id }) => id === shownId)?.name;
  document.title = `${needs ? `(${needs}) ` : ""}${name ? `${harmless(name)} · ` : ""}soda-state`;
}

/** With null, there is no connection to speak of. */
export function showConnection(isLive) {
  const state = isLive ? badge("Live", "good") : badge("Reconnecting…", "bad");
  show(document.querySelector("#connection"), isLive !== null && state);
  revealCurrent(document.querySelector("#projects")); // It has less room, or more.
}

function link({ id, name, root }, status, isShown) {
  const failures = status ? status.failed - status.routine_refusals : 0;
  const attributes = {
    href: toProject(id),
    title: [root, status?.run_status].filter(Boolean).join(": "),
    "aria-current": isShown && "page",
    "data-key": id,
  };
  return h(
    "a",
    attributes,
    h("span.dot", { "data-tone": toneOf(status?.run_status) }),
    h("span.label", name),
    status?.needs > 0 && badge(`${status.needs} for you`, "warn"),
    failures > 0 && badge(`${failures} failed`, "bad"),
  );
}
