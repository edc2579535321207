// Keeping one panel up to date. Each loads by itself, so that one that fails spoils no other.

import { h, show } from "./dom.js";
import { heading } from "./parts.js";

const MIN_REST_MS = 200;

/**
 * A view, as in `panels/`, exports:
 * - `title`, for when it cannot be drawn;
 * - `changesWith`, a pattern for the kinds of command that may change it;
 * - `load(panel)`, which fetches its data;
 * - `draw(data, panel)`, which gives its elements. `panel.state` holds the reader's choices.
 */
export class Panel {
  state = {};
  #element;
  #view;
  #data;
  #isLoading = false;
  #isStale = false;

  constructor(element, view, { project, box }) {
    this.#element = element;
    this.#view = view;
    this.project = project;
    this.box = box;
    show(element, view.title && heading(view.title));
  }

  notice(kinds) {
    if (kinds.some((kind) => this.#view.changesWith.test(kind))) this.refresh();
  }

  refresh = async () => {
    this.#isStale = true;
    if (this.#isLoading) return;
    this.#isLoading = true;
    while (this.#isStale && this.#element.isConnected) {
      this.#isStale = false;
      const began = performance.now();
      await this.#load();
      // Resting for as long as it took keeps a slow source from being asked without a break.
      const rest = Math.max(MIN_REST_MS, performance.now() - began);
      await new Promise((resolve) => setTimeout(resolve, rest));
    }
    this.#isLoading = false;
  };

  redraw = () => show(this.#element, this.#view.draw(this.#data, this));

  async #load() {
    try {
      this.#data = await this.#view.load(this);
      this.redraw();
    } catch (error) {
      // The top bar tells of a lost connection, and what we last knew is better than nothing.
      if (error.code === "unreachable" && this.#data) return;
      const { title } = this.#view;
      show(this.#element, title && heading(title), h("p.problem", error.message));
    }
  }
}
