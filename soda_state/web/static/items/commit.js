// One commit, with its diff.

import { drawDiff, loadCommit } from "../diff.js";
import { h } from "../dom.js";
import { facts } from "../parts.js";
import { longText } from "../text.js";

export const title = "Commit";
export const changesWith = /^$/;

export const load = (panel) => loadCommit(panel, panel.item.id, panel.item.base);

export function draw(shown, panel) {
  const [subject, ...rest] = shown.message.split("\n");
  const { base } = panel.item;
  return [
    h("header", h("h2.subject", subject)),
    facts(h("code", shown.commit), shown.author, base && ["all that it adds to ", h("code", base)]),
    rest.length > 0 && longText(rest.join("\n").trim(), 2000),
    drawDiff(shown, panel),
  ];
}
