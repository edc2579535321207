// A small bar plot, scaled to its highest value.

import { h } from "../dom.js";

const HEIGHT = 100;
// So that a few values, or small ones, do not become slabs.
const MIN_BARS = 30;
const MIN_SCALE = 4;

export function plot(name, values, labels, format) {
  const peak = Math.max(...values);
  const width = Math.max(values.length, MIN_BARS);
  const bar = (value, at) => {
    const height = Math.max((HEIGHT * value) / Math.max(peak, MIN_SCALE), 4);
    const x = width - values.length + at;
    return h(
      "rect",
      { x, y: HEIGHT - height, width: 0.72, height },
      h("title", `${labels[at]}: ${format(value)}`),
    );
  };
  const picture = {
    viewBox: `0 0 ${width} ${HEIGHT}`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": `${name}, at most ${format(peak)}`,
  };
  return h(
    `div.plot.${name.toLowerCase()}`,
    h("p", h("span", name), h("span", `peak ${format(peak)}`)),
    h("svg", picture, values.map(bar)),
  );
}
