// Tasks as boxes, each to the right of all that it waits for.

import { toItem } from "../address.js";
import { h } from "../dom.js";
import { clip, words } from "../format.js";
import { toneOf } from "../parts.js";

const [WIDTH, HEIGHT] = [216, 48];
const [COLUMN, ROW] = [WIDTH + 46, HEIGHT + 14];
const MARGIN = 4;

export function dependencies(tasks) {
  const places = layOut(tasks);
  const extent = (axis) => Math.max(...[...places.values()].map((place) => place[axis])) + MARGIN;
  const arrows = tasks.flatMap((task) =>
    task.waits_for
      .filter((id) => places.has(id))
      .map((id) => arrow(places.get(id), places.get(task.id))),
  );
  const head = { id: "head", markerWidth: 6, markerHeight: 6, refX: 5, refY: 3, orient: "auto" };
  return h(
    "svg.dependencies",
    { width: extent("x") + WIDTH, height: extent("y") + HEIGHT },
    h("marker", head, h("path", { d: "M0 0L6 3L0 6Z" })),
    arrows,
    tasks.map((task) => box(task, places)),
  );
}

/** Each goes in the first free row that is no higher than the highest task that it waits for. */
function layOut(tasks) {
  const byId = new Map(tasks.map((task) => [task.id, task]));
  const [cells, entered, freeRows] = [new Map(), new Set(), []];
  const place = (task) => {
    if (entered.has(task.id)) return cells.get(task.id); // Undefined, within a cycle.
    entered.add(task.id);
    const awaited = task.waits_for.flatMap((id) => (byId.has(id) && place(byId.get(id))) || []);
    const column = Math.max(-1, ...awaited.map((cell) => cell.column)) + 1;
    const highest = awaited.length ? Math.min(...awaited.map((cell) => cell.row)) : 0;
    const row = Math.max(highest, freeRows[column] ?? 0);
    freeRows[column] = row + 1;
    cells.set(task.id, { column, row, x: MARGIN + column * COLUMN, y: MARGIN + row * ROW });
    return cells.get(task.id);
  };
  tasks.forEach(place);
  return cells;
}

/** A long one runs in the gap between two rows, so as not to seem to end at a box in its way. */
function arrow(from, to) {
  const [startY, endY] = [from.y + HEIGHT / 2, to.y + HEIGHT / 2];
  const gap = COLUMN - WIDTH;
  const curve = (x, y, toY) => `C${x + gap / 2} ${y} ${x + gap / 2} ${toY} ${x + gap} ${toY}`;
  const [start, lane] = [from.x + WIDTH, endY + (startY < endY ? -ROW : ROW) / 2];
  const path =
    to.column === from.column + 1
      ? curve(start, startY, endY)
      : `${curve(start, startY, lane)}H${to.x - gap}${curve(to.x - gap, lane, endY)}`;
  return h("path.arrow", { d: `M${start} ${startY}${path}`, "marker-end": "url(#head)" });
}

function box(task, places) {
  const { x, y } = places.get(task.id);
  const elsewhere = task.waits_for.filter((id) => !places.has(id)).length;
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
