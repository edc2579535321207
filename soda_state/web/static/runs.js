// Which run the page is about.

import { here } from "./address.js";

/** The run that the address names, else the newest, else null. */
export async function shownRun({ ask }) {
  const { run: id } = here();
  if (id) return ask("run.show", { run_id: id });
  return (await ask("run.list", { limit: 1 })).runs[0] ?? null;
}

/** The task that the reader has narrowed to, or that of a chosen run. Null is the API's default. */
export async function shownRoot(panel) {
  const { root, run } = here();
  return root ?? (run ? (await shownRun(panel)).root_task : null);
}
