// One project: the screen that the address names, and the stream that keeps it live.

import { here, ITEMS, toItem } from "./address.js";
import { Project } from "./api.js";
import { h } from "./dom.js";
import { Panel } from "./panel.js";
import * as header from "./panels/header.js";
import { ITEM_VIEWS, VIEWS } from "./screens.js";
import { follow } from "./stream.js";

// For what ends in no receipt: hand edits, a growing queue, a worker that stops, time passing.
const POLL_MS = 5000;
const KEPT_SCREENS = 12; // Back finds these as they were left.

export class Board {
  #context;
  #header;
  #onConnection;
  #place = h("div");
  #screens = new Map();
  #screen = null;
  #watch = null;

  constructor(element, projectId, { onConnection, onStatus }) {
    this.project = new Project(projectId);
    this.#onConnection = onConnection;
    this.#context = { project: this.project, refreshAll: this.#refresh, onStatus };
    this.#header = new Panel("div.project", header, this.#context);
    element.replaceChildren(this.#header.element, this.#place);
  }

  showAddress() {
    const next = this.#screenAt(here());
    if (next !== this.#screen) this.#switchTo(next);
    for (const panel of this.#panels) panel.redraw();
    this.#refresh();
  }

  start() {
    if (this.#watch) return;
    this.#watch = new AbortController();
    const poll = setInterval(this.#refresh, POLL_MS);
    this.#watch.signal.onabort = () => clearInterval(poll);
    follow(this.project.id, this.#watch.signal, {
      onKinds: (kinds) => this.#panels.forEach((panel) => panel.notice(kinds)),
      onConnection: (isLive) => {
        this.#onConnection(isLive);
        if (!isLive) this.project.abortQueries();
        this.#refresh(); // If live, for what we missed; if not, to learn why.
      },
    });
  }

  stop() {
    this.#watch?.abort();
    this.#watch = null;
  }

  get #panels() {
    return [this.#header, ...this.#screen.panels];
  }

  #refresh = () => this.#panels.forEach((panel) => panel.refresh());

  #screenAt(address) {
    const kind = ITEMS.find((name) => address[name]);
    const view = VIEWS.has(address.view) ? address.view : "overview";
    const item = kind && {
      id: address[kind],
      base: address.base,
      match: address.match,
      at: address.at,
    };
    const key = kind ? JSON.stringify([kind, item]) : view;
    const screen = this.#screens.get(key) ?? this.#build(ITEM_VIEWS[kind] ?? VIEWS.get(view), item);
    this.#screens.delete(key);
    this.#screens.set(key, screen);
    if (this.#screens.size > KEPT_SCREENS) this.#screens.delete(this.#screens.keys().next().value);
    if (screen.close) screen.close.href = toItem({});
    return screen;
  }

  #build(layout, item) {
    const panels = [];
    const place = (selector, view) => {
      panels.push(new Panel(selector, view, { ...this.#context, item }));
      return panels.at(-1).element;
    };
    const close = item && h("a.close", "← Close");
    return { element: h("div.screen", close, layout(place)), panels, close, focus: close, top: 0 };
  }

  #switchTo(next) {
    const [last, focus] = [this.#screen, document.activeElement];
    if (last) last.top = scrollY;
    if (last?.element.contains(focus)) last.focus = focus;
    this.#screen = next;
    this.#place.replaceChildren(next.element);
    scrollTo(0, next.top);
    // Whoever moves along the tabs stays on them.
    if (!this.#header.element.contains(focus)) next.focus?.focus({ preventScroll: true });
  }
}
