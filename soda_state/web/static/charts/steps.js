// How many of something had happened by each moment.

import { h } from "../dom.js";
import { clockTime } from "../format.js";

const SIZE = 1000;

export function steps(name, times, start, end) {
  const x = (ms) => ((SIZE * (ms - start)) / Math.max(end - start, 1)).toFixed(1);
  const y = (total) => (SIZE - (SIZE * total) / times.length).toFixed(1);
  const line = `M0 ${SIZE}${times.map((ms, at) => `H${x(ms)}V${y(at + 1)}`).join("")}H${SIZE}`;
  const picture = {
    viewBox: `0 0 ${SIZE} ${SIZE}`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": `${name}, rising to ${times.length}`,
  };
  return h(
    "figure.steps",
    h("figcaption", h("span", name), h("span", times.length.toLocaleString())),
    h("svg", picture, h("path.area", { d: `${line}V${SIZE}Z` }), h("path.edge", { d: line })),
    h("figcaption", h("span", clockTime(start)), h("span", clockTime(end))),
  );
}
