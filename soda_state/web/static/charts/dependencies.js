// Tasks as boxes, each to the right of all that it waits for.

import { toItem } from "../address.js";
import { h } from "../dom.js";
import { clip, words } from "../format.js";
import { toneOf } from "../parts.js";

const [WIDTH, HEIGHT] = [216, 48];
const [COLUMN, ROW] = [WIDTH + 46, HEIGHT + 14];
const GAP = COLUMN - WIDTH;
const LANE = 10;
const MARGIN = 4;

export function dependencies(tasks) {
  const { boxes, lines, width, height } = layOut(columnsOf(tasks));
  const head = { id: "head", markerWidth: 6, markerHeight: 6, refX: 5, refY: 3, orient: "auto" };
  return h(
    "svg.dependencies",
    { width, height },
    h("marker", head, h("path", { d: "M0 0L6 3L0 6Z" })),
    lines.map(line),
    boxes.map(box),
  );
}

/** Each task with the `sources` of its lines, in the first column after all of theirs. */
function columnsOf(tasks) {
  const byId = new Map(tasks.map((task) => [task.id, task]));
  const [nodes, entered, columns] = [new Map(), new Set(), []];
  const place = (task) => {
    if (entered.has(task.id)) return nodes.get(task.id); // Undefined, within a cycle.
    entered.add(task.id);
    const isAwaitedByParent = byId.get(task.parent)?.waits_for.includes(task.id);
    const ids = new Set([...task.waits_for, !isAwaitedByParent && task.parent]);
    const sources = [...ids].flatMap((id) => (byId.has(id) && place(byId.get(id))) || []);
    const column = Math.max(-1, ...sources.map((source) => source.column)) + 1;
    for (const source of sources) source.reach = Math.max(source.reach, column);
    const node = { task, sources, column, reach: column };
    nodes.set(task.id, node);
    (columns[column] ??= []).push(node);
    return node;
  };
  tasks.forEach(place);
  return columns;
}

/**
 * Lines that pass a column get a lane in it, as in Sugiyama's layout. Only lines from one task share
 * a lane, since any others would seem to join tasks that have nothing to do with each other.
 */
function layOut(columns) {
  const [boxes, lines] = [[], []];
  let trails = new Map(); // For each task whose lines go on: their path so far, and its last y.
  let height = 0;
  columns.forEach((nodes, column) => {
    const x = MARGIN + column * COLUMN;
    const onward = (source, toY) => {
      const { path, y } = trails.get(source);
      return `${path}C${x - GAP / 2} ${y} ${x - GAP / 2} ${toY} ${x} ${toY}`;
    };
    const highest = (sources) => Math.min(...sources.map((source) => trails.get(source).y));
    const passing = [...trails.keys()].filter(({ reach }) => reach > column);
    const places = stacked([
      ...nodes.map((node) => ({ node, size: ROW, wish: column ? highest(node.sources) : 0 })),
      ...passing.map((node) => ({ node, size: LANE, wish: highest([node]) })),
    ]);
    const next = new Map();
    for (const { node, y, size } of places) {
      height = Math.max(height, y + size / 2);
      if (node.column < column) {
        next.set(node, { path: `${onward(node, y)}h${WIDTH}`, y });
        continue;
      }
      boxes.push({ ...node, x, y: y - HEIGHT / 2 });
      for (const from of node.sources) lines.push([from.task, node.task, onward(from, y)]);
      next.set(node, { path: `M${x + WIDTH} ${y}`, y });
    }
    trails = next;
  });
  return { boxes, lines, width: 2 * MARGIN + columns.length * COLUMN - GAP, height };
}

/** Each gets the `y` of its middle: the one that it wishes for, or else the first free one below. */
function stacked(places) {
  let free = 0;
  return places
    .toSorted((a, b) => a.wish - b.wish)
    .map((place) => {
      const y = Math.max(place.wish, free + place.size / 2);
      free = y + place.size / 2;
      return { ...place, y };
    });
}

function line([from, to, d]) {
  return to.waits_for.includes(from.id)
    ? h(
        "path.arrow",
        { d, "marker-end": "url(#head)" },
        h("title", `${to.id} waits for ${from.id}`),
      )
    : h("path.part-of", { d }, h("title", `${to.id} is part of ${from.id}`));
}

function box({ task, sources, x, y }) {
  const elsewhere = task.waits_for.filter(
    (id) => !sources.some((one) => one.task.id === id),
  ).length;
  const notes = [task.id, task.claimed_by ?? words(task.stage), elsewhere && `+${elsewhere} more`];
  return h(
    "svg:a.node",
    {
      href: toItem({ task: task.id }),
      "data-key": task.id,
      "data-tone": toneOf(task.stage),
      transform: `translate(${x} ${y})`,
    },
    h("title", task.title),
    h("rect", { width: WIDTH, height: HEIGHT, rx: 8 }),
    // A nested picture clips its text, however wide the letters are.
    h(
      "svg",
      { x: 10, width: WIDTH - 16, height: HEIGHT },
      h("text.name", { y: 20 }, clip(task.title, 29)),
      h("text.notes", { y: 37 }, notes.filter(Boolean).join(" · ")),
    ),
  );
}
