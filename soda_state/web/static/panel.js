// Keeping one panel up to date. Each loads by itself, so that one that fails spoils no other.

import { Actions } from "./actions.js";
import { h, keepingFocus, show } from "./dom.js";
import { revealMatch } from "./match.js";
import { heading } from "./parts.js";

const MIN_REST_MS = 200;
const MAX_REST_MS = 2000;

/**
 * A view, as in `panels/` and `items/`, exports:
 * - `title`, which names it even when it cannot be drawn;
 * - `changesWith`, a pattern for the kinds of command that may change it;
 * - `load(panel)`, which fetches its data with `panel.ask`;
 * - `draw(data, panel)`, which gives its elements. `panel.state` holds the reader's choices.
 */
export class Panel {
  state = {};
  actions = new Actions(this);
  #view;
  #data;
  #problem = null;
  #warnings = new Set();
  #newWarnings = new Set();
  #isLoading = false;
  #isStale = false;
  #endRest = () => {};
  #waiters = [];

  /** `context` has `project`, `refreshAll` and `onStatus`, and for an item its `item`. */
  constructor(selector, view, context) {
    Object.assign(this, context);
    this.name = [this.project.id, view.title, this.item?.id].join(" ");
    this.element = h(selector, { "aria-label": view.title, tabindex: -1 });
    this.#view = view;
  }

  ask = async (kind, args) => {
    const { result, warnings = [] } = await this.project.ask(kind, args);
    for (const warning of warnings) this.#newWarnings.add(warning);
    return result;
  };

  notice(kinds) {
    if (kinds.some((kind) => this.#view.changesWith.test(kind))) this.#loadWhileStale();
  }

  /** Load again at once, as the reader is waiting. The promise resolves once that is drawn. */
  refresh() {
    const drawn = new Promise((resolve) => this.#waiters.push(resolve));
    this.#loadWhileStale();
    this.#endRest();
    return drawn;
  }

  choose(choices) {
    Object.assign(this.state, choices);
    this.refresh();
  }

  redraw() {
    if (this.#data === undefined && !this.#problem) return;
    const { title, draw } = this.#view;
    const content = this.#problem
      ? [title && heading(title), h("p.problem", this.#problem)]
      : [draw(this.#data, this), [...this.#warnings].map((text) => h("p.warning", text))];
    keepingFocus(this.element, () => show(this.element, content));
    revealMatch(this.element);
  }

  async #loadWhileStale() {
    this.#isStale = true;
    if (this.#isLoading) return;
    this.#isLoading = true;
    while (this.#isStale && this.element.isConnected) {
      this.#isStale = false;
      const began = performance.now();
      const waiters = this.#waiters.splice(0);
      await this.#load();
      for (const wake of waiters) wake();
      // Resting for as long as it took keeps a slow source from being asked without a break.
      const rest = Math.min(Math.max(MIN_REST_MS, performance.now() - began), MAX_REST_MS);
      await new Promise((resolve) => setTimeout((this.#endRest = resolve), rest));
    }
    this.#isLoading = false;
    for (const wake of this.#waiters.splice(0)) wake(); // The panel is no longer on the screen.
  }

  async #load() {
    try {
      this.#newWarnings = new Set();
      this.#data = await this.#view.load(this);
      [this.#problem, this.#warnings] = [null, this.#newWarnings];
      this.redraw();
    } catch (error) {
      // The top bar tells of a lost connection, and what we last knew is better than nothing.
      if (error.code === "unreachable" && this.#data !== undefined) return;
      this.#problem = error.message;
      this.redraw();
      if (!error.code) reportError(error);
    }
  }
}
