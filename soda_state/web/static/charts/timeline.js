// A run's iterations, as bars along its time.

import { h } from "../dom.js";
import { clip, clockTime, duration } from "../format.js";
import { toneOf } from "../parts.js";

export function timeline(spans, start, runEnd, openedId) {
  const end = Math.max(runEnd, spans.at(-1).end, start + 1);
  const share = (ms) => `${((100 * ms) / (end - start)).toFixed(2)}%`;
  const bar = (span) => {
    const length = Math.max(span.end - span.start, (end - start) / 100);
    return h(
      span.id === openedId ? "rect.span.opened" : "rect.span",
      {
        x: share(Math.min(span.start, end - length) - start),
        width: share(length),
        height: "100%",
        rx: 5,
        "data-tone": toneOf(span.label),
      },
      h("title", `${span.number}. ${clip(span.intent, 200)}`),
    );
  };
  return h(
    "figure.timeline",
    h("svg", { role: "img", "aria-label": "The iterations on a timeline" }, spans.map(bar)),
    h(
      "figcaption",
      h("span", clockTime(start)),
      h("span", duration(end - start)),
      h("span", clockTime(end)),
    ),
  );
}
