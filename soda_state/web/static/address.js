// The reader's place is in the address, as in `#project=ID&view=tasks&task=ID`, so that a reload,
// a bookmark and Back all keep it.

/** What can be open in a wide view of its own, one at a time. */
export const ITEMS = ["task", "output", "commit", "check", "command", "message", "input"];
const NO_ITEM = Object.fromEntries([...ITEMS, "base", "match", "at"].map((name) => [name, null]));

export const here = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** This address with some fields changed. An empty one is left out. */
export const changed = (fields) => addressOf({ ...here(), ...fields });

/** An item's address. It keeps the view's fields, to which `toItem({})` leads back. */
export const toItem = (item) => changed({ ...NO_ITEM, ...item });

export function toView(view, fields = {}) {
  const { project, run, to } = here();
  return addressOf({ project, run, to, view: view !== "overview" && view, ...fields });
}

export const toProject = (project) => addressOf({ project });

export function go(address) {
  location.hash = address;
}

/** Go without adding a step to the history. */
export function replace(address) {
  history.replaceState(null, "", address);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

const addressOf = (fields) =>
  `#${new URLSearchParams(Object.entries(fields).filter(([, value]) => value))}`;
