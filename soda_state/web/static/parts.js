// Small pieces that several panels use.

import { toItem } from "./address.js";
import { h } from "./dom.js";
import { ago, clip, moment, words } from "./format.js";

const TONES = {
  active: ["running", "in_progress", "checking", "merging", "beginning", "working", "landing"],
  good: ["done", "resume", "closed", "landed", "approved", "passed", "applied"],
  warn: ["paused", "pause", "rejected", "blocked", "expired", "sent_back", "reverted"],
  review: ["review", "reviewing", "review_requested", "needs_review"],
  bad: ["stuck", "abort", "aborted", "failed", "timed_out", "changed_files"],
};

export const toneOf = (word) =>
  Object.keys(TONES).find((tone) => TONES[tone].includes(word)) ?? "plain";

export const badge = (text, tone = toneOf(text)) => h("span.badge", { "data-tone": tone }, text);

/** A badge for a state as the API spells it. */
export const stateBadge = (state) => badge(words(state), toneOf(state));

export const heading = (title, ...more) => h("header", h("h2", title), more);

export const empty = (...text) => h("p.empty", text);

export const link = (href, ...text) => h("a", { href }, text);

export const taskLink = (id, title) =>
  link(toItem({ task: id }), h("code", id), title && ` ${clip(title, 120)}`);

export const messageLink = (id) => link(toItem({ message: id }), `message ${id}`);

export const commitLink = (id, base) =>
  link(toItem({ commit: id, base }), h("code", id.slice(0, 7)));

export const checkLink = (path, text) => link(toItem({ check: path.split("/").at(-1) }), text);

export const moreButton = (label, onclick) => h("button.more", { type: "button", onclick }, label);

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

/** Large numbers, each above its name. */
export function figures(byName) {
  return h(
    "dl.figures",
    Object.entries(byName).map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

const revealed = new WeakMap();

/** Scroll a row of tabs to the current one, unless the reader has since scrolled away from it. */
export function revealCurrent(tabs) {
  const current = tabs?.querySelector("[aria-current]");
  if (!current) return;
  const place = `${current.textContent} ${current.offsetLeft} ${tabs.clientWidth}`;
  if (revealed.get(tabs) === place) return;
  revealed.set(tabs, place);
  tabs.scrollLeft = current.offsetLeft - Math.max(tabs.clientWidth - current.offsetWidth, 0) / 2;
}
