// A run, its iterations on a timeline, and what the agents produced in one of them.

import { changed, go, here, replace, toView } from "../address.js";
import { timeline } from "../charts/timeline.js";
import { h } from "../dom.js";
import { clip, clockTime, count, duration, moment } from "../format.js";
import { Pages } from "../paging.js";
import { badge, empty, facts, heading, toneOf, when } from "../parts.js";
import { shownRun } from "../runs.js";
import { firstLine, longText } from "../text.js";
import { outputLink } from "./outputs.js";

const RUNS = 20;
const ROWS = 5;
const OUTPUTS = 5;
const SHORT = { intent: 200, label: 40 };

export const title = "Run";
export const changesWith = /^(run|iteration|output|input)\./;

export async function load(panel) {
  const { ask, state } = panel;
  const limit = state.runs ?? RUNS;
  const [run, { runs }] = await Promise.all([shownRun(panel), ask("run.list", { limit })]);
  if (!run) return { run };
  const { iterations } = await ask("iteration.list", { run_id: run.id });
  // The newest is open, unless another was chosen or is being read.
  const isBeingRead = panel.element.querySelector(".outputs:is(:hover, :focus-within)");
  const wanted = Number(here().iteration) || (isBeingRead && state.openedId);
  const opened = iterations.find(({ id }) => id === wanted) ?? iterations.at(-1);
  state.openedId = opened?.id;
  const query = opened && { iteration_id: opened.id, ...outputPages(opened, panel).query };
  const { outputs } = query ? await ask("output.list", { ...query, newest_first: true }) : {};
  return { runs, hasOlder: runs.length === limit, run, iterations, opened, outputs };
}

export function draw({ runs, hasOlder, run, iterations, opened, outputs }, panel) {
  if (!run) {
    const how = h("code", 'soda-state run start "what to build"');
    return [heading(title), empty("No run yet. An agent begins one with ", how, ".")];
  }
  const spans = iterations.map((iteration, at) => spanOf(iteration, iterations[at + 1], run));
  const pages = Pages.inPanel(panel, `run ${run.id}`, ROWS);
  const listed = pages.of(spans.toReversed());
  // One that is open stays, though newer ones have pushed it off the first page.
  if (opened && pages.offset === 0 && !listed.some(({ id }) => id === opened.id))
    listed.push(spans.find(({ id }) => id === opened.id));
  const end = run.ended_at ? moment(run.ended_at) : Date.now();
  return [
    heading(
      title,
      badge(run.status),
      request(run),
      runs.length > 1 && picker(runs, run, hasOlder, panel),
    ),
    h(
      "details.spec",
      { "data-key": run.id },
      h("summary", nameOf(run)),
      h("pre", { tabindex: 0 }, run.spec_content),
    ),
    facts(
      h("code", run.id),
      run.branch && h("code", run.branch),
      ["started ", when(run.started_at)],
      iterations.length > 0 && count(iterations.length, "iteration"),
    ),
    opened && timeline(spans, moment(run.started_at), end, opened.id),
    h(
      "ol.iterations",
      listed.map((span) => row(span, span.id === opened.id && outputs, panel)),
    ),
    pages.controls(spans.length),
  ];
}

const nameOf = (run) => firstLine(run.spec_content, 120) || run.spec_path || run.id;

const request = ({ status, stop_request: wanted }) =>
  wanted && status === "running" && badge(`asked to ${wanted}`, toneOf(wanted));

const outputPages = ({ id }, panel) => Pages.inPanel(panel, `iteration ${id}`, OUTPUTS);

/** An iteration with its place in time. One that a crash left unfinished ends where the next begins. */
function spanOf(iteration, next, run) {
  const endedAt = iteration.ended_at ?? next?.started_at ?? run.ended_at;
  const label = iteration.outcome ?? (endedAt ? "unfinished" : "running");
  const end = endedAt ? moment(endedAt) : Date.now();
  return { ...iteration, label, start: moment(iteration.started_at), end };
}

function picker(runs, shown, hasOlder, panel) {
  const onchange = ({ target: { value } }) => {
    if (!value) return panel.choose({ runs: runs.length + RUNS });
    // Choosing the newest goes back to following whichever is newest.
    go(toView("overview", { run: value !== runs[0].id && value }));
  };
  const chosen = here().run ?? shown.id;
  const option = (run) =>
    h(
      "option",
      { value: run.id, selected: run.id === chosen && "", "data-key": run.id },
      `${clockTime(moment(run.started_at))} · ${clip(nameOf(run), 40)}`,
    );
  return h(
    "select",
    { "aria-label": "Run to show", onchange },
    runs.map(option),
    !runs.some(({ id }) => id === shown.id) && option(shown),
    hasOlder && h("option", { value: "" }, "List older runs…"),
  );
}

function row(span, outputs, panel) {
  const isChosen = Number(here().iteration) === span.id;
  const onclick = () => replace(changed({ iteration: !isChosen && span.id }));
  const wasCut = Object.keys(SHORT).filter((name) => span[name].length > SHORT[name]);
  return h(
    "li",
    { "data-key": span.id },
    h(
      "button.iteration",
      { type: "button", "aria-expanded": String(Boolean(outputs)), onclick },
      h("span.number", span.number),
      h("span.intent", clip(span.intent, SHORT.intent)),
      badge(clip(span.label, SHORT.label), toneOf(span.label)),
      h("span.length", duration(span.end - span.start)),
    ),
    outputs &&
      h(
        "div.outputs",
        wasCut.map((name) => longText(span[name])),
        h("ul", outputs.slice(0, OUTPUTS).map(outputItem)),
        outputs.length === 0 && empty("No output."),
        outputPages(span, panel).controlsAfter(outputs),
      ),
  );
}

function outputItem(output) {
  const { id, actor, agent_type: type } = output;
  return h("li", { "data-key": id }, h("b", { title: type }, actor ?? type), outputLink(output));
}
