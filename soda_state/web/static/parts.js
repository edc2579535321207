// Small pieces that several panels use.

import { h } from "./dom.js";
import { ago, moment } from "./format.js";

const TONES = new Map([
  ["running", "active"],
  ["done", "good"],
  ["paused", "warn"],
  ["pause", "warn"],
  ["resume", "good"],
  ["stuck", "bad"],
  ["abort", "bad"],
  ["aborted", "bad"],
  ["failed", "bad"],
  ["rejected", "warn"],
]);

export const toneOf = (word) => TONES.get(word) ?? "plain";

export const badge = (text, tone = toneOf(text)) => h("span.badge", { "data-tone": tone }, text);

export const heading = (title, ...more) => h("header", h("h2", title), more);

export const empty = (...text) => h("p.empty", text);

export function when(timestamp) {
  const title = new Date(moment(timestamp)).toLocaleString();
  return h("time", { datetime: timestamp, title }, ago(timestamp));
}

/** Facts on one line, with dots between them. */
export function facts(...items) {
  return h(
    "p.facts",
    items.filter(Boolean).map((item) => h("span", item)),
  );
}

/** A button that shows all of a list, or only its first few again. */
export function showAll(state, name, total, redraw) {
  const onclick = () => {
    state[name] = !state[name];
    redraw();
  };
  return h(
    "button.more",
    { type: "button", onclick },
    state[name] ? "Show fewer" : `Show all ${total}`,
  );
}
