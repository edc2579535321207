// How one command ended: its whole error, and its arguments.

import { h } from "../dom.js";
import { badge, checkLink, facts, when } from "../parts.js";
import { log } from "../text.js";

export const title = "Command";
export const changesWith = /^queue\./;

export const load = ({ ask, item }) => ask("journal.show", { command_id: item.id });

export function draw({ id, kind, status, actor, error, args, ...entry }) {
  const { output_path: path, output, ...details } = error?.details ?? {};
  const json = (name, value) =>
    Object.keys(value ?? {}).length > 0 && [
      h("h3", name),
      h("pre.content", { tabindex: 0 }, JSON.stringify(value, null, 2)),
    ];
  return [
    h("header", h("h2.subject", kind), badge(status)),
    facts(
      h("code", id),
      actor,
      when(entry.finished_at),
      error?.code,
      entry.retried_as && "retried",
      path && checkLink(path, "all of the output"),
    ),
    error && log(error.message),
    json("Arguments", args),
    json("Details", path ? details : error?.details),
    json("Result", entry.result),
  ];
}
