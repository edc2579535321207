// A run, its iterations on a timeline, and what the agents produced in one of them.

import { h } from "../dom.js";
import { clip, clockTime, count, duration, moment } from "../format.js";
import { badge, empty, facts, heading, showAll, toneOf, when } from "../parts.js";

const RUNS = 20;
const ROWS = 5;
const OUTPUTS = 200;

export const title = "Run";
export const changesWith = /^(run|iteration|output)\./;

export async function load({ project, state }) {
  const { runs } = await project.ask("run.list", { limit: RUNS });
  const run = runs.find(({ id }) => id === state.runId) ?? runs[0];
  if (!run) return { run };
  const { iterations } = await project.ask("iteration.list", { run_id: run.id });
  const opened = iterations.find(({ id }) => id === state.iterationId) ?? iterations.at(-1);
  const { outputs } = opened
    ? await project.ask("output.list", { iteration_id: opened.id, limit: OUTPUTS })
    : {};
  return { runs, run, iterations, opened, outputs };
}

export function draw({ runs, run, iterations, opened, outputs }, panel) {
  if (!run) {
    const how = h("code", 'soda-state run start "what to build"');
    return [heading(title), empty("No run yet. An agent begins one with ", how, ".")];
  }
  const spans = iterations.map((iteration, at) => spanOf(iteration, iterations[at + 1], run));
  const listed = panel.state.all ? spans : spans.slice(-ROWS);
  const end = run.ended_at ? moment(run.ended_at) : Date.now();
  return [
    heading(title, badge(run.status), runs.length > 1 && picker(runs, run, panel)),
    h(
      "details.spec",
      { "data-key": run.id },
      h("summary", nameOf(run)),
      h("pre", { tabindex: 0 }, clip(run.spec_content, 50_000)),
    ),
    facts(
      h("code", run.id),
      run.branch && h("code", run.branch),
      ["started ", when(run.started_at)],
      count(iterations.length, "iteration"),
    ),
    spans.length
      ? timeline(spans, moment(run.started_at), end, opened)
      : empty("No iteration yet."),
    h(
      "ol.iterations",
      listed.toReversed().map((span) => row(span, span.id === opened.id && outputs, spans, panel)),
    ),
    spans.length > ROWS && showAll(panel.state, "all", spans.length, panel.redraw),
  ];
}

function nameOf(run) {
  const firstLine = run.spec_content.match(/[^#\s].*/)?.[0];
  return clip(firstLine ?? run.spec_path ?? run.id, 120);
}

/** An iteration with its place in time. One that a crash left unfinished ends where the next begins. */
function spanOf(iteration, next, run) {
  const endedAt = iteration.ended_at ?? next?.started_at ?? run.ended_at;
  const label = iteration.outcome ?? (endedAt ? "unfinished" : "running");
  const end = endedAt ? moment(endedAt) : Date.now();
  return { ...iteration, label, start: moment(iteration.started_at), end };
}

function picker(runs, shown, panel) {
  const onchange = ({ target }) => {
    // Choosing the newest goes back to following whichever is newest.
    panel.state.runId = target.value === runs[0].id ? null : target.value;
    panel.refresh();
  };
  const option = (run) =>
    h(
      "option",
      { value: run.id, selected: run === shown, "data-key": run.id },
      `${clockTime(moment(run.started_at))} · ${clip(nameOf(run), 40)}`,
    );
  return h(
    "select",
    { "aria-label": "Run to show", "data-key": runs[0].id, onchange },
    runs.map(option),
  );
}

function timeline(spans, start, runEnd, opened) {
  const end = Math.max(runEnd, spans.at(-1).end, start + 1);
  const share = (ms) => `${((100 * ms) / (end - start)).toFixed(2)}%`;
  const bar = (span) =>
    h(
      span.id === opened.id ? "rect.span.opened" : "rect.span",
      {
        x: share(span.start - start),
        width: share(Math.max(span.end - span.start, (end - start) / 100)),
        height: "100%",
        rx: 5,
        "data-tone": toneOf(span.label),
      },
      h("title", `${span.number}. ${clip(span.intent, 200)}`),
    );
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

function row(span, outputs, spans, panel) {
  const onclick = () => {
    panel.state.iterationId = span === spans.at(-1) ? null : span.id;
    panel.refresh();
  };
  return h(
    "li",
    { "data-key": span.id },
    h(
      "button.iteration",
      { type: "button", "aria-expanded": String(Boolean(outputs)), onclick },
      h("span.number", span.number),
      h("span.intent", clip(span.intent, 500)),
      badge(clip(span.label, 60), toneOf(span.label)),
      h("span.length", duration(span.end - span.start)),
    ),
    outputs && outputList(outputs),
  );
}

function outputList(outputs) {
  const item = ({ id, actor, agent_type: type, summary }) =>
    h(
      "li",
      { "data-key": id },
      h("b", { title: type }, actor ?? type),
      h("span", clip(summary, 1000)),
    );
  return h(
    "ul.outputs",
    outputs.map(item),
    outputs.length === 0 && h("li.empty", "No output."),
    outputs.length === OUTPUTS && h("li.empty", `These are the first ${OUTPUTS}.`),
  );
}
