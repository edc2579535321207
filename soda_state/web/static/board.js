// One project's panels, and the stream that keeps them live.

import { Project } from "./api.js";
import { Panel } from "./panel.js";
import * as code from "./panels/code.js";
import * as failed from "./panels/failed.js";
import * as inputs from "./panels/inputs.js";
import * as memory from "./panels/memory.js";
import * as overview from "./panels/overview.js";
import * as queue from "./panels/queue.js";
import * as run from "./panels/run.js";
import * as tasks from "./panels/tasks.js";
import { SteeringBox } from "./steering.js";

const VIEWS = { code, failed, inputs, memory, overview, queue, run, tasks };
// For what ends in no receipt: hand edits, a growing queue, a worker that stops, time passing.
const POLL_MS = 5000;

export class Board {
  #panels;
  #onConnection;
  #watch = null;

  constructor(element, projectId, onConnection) {
    this.project = new Project(projectId);
    this.#onConnection = onConnection;
    element.replaceChildren(document.querySelector("#board-template").content.cloneNode(true));
    const box = new SteeringBox(element.querySelector("#steer"), this.project, this.#refresh);
    this.#panels = [...element.querySelectorAll("[data-panel]")].map(
      (place) => new Panel(place, VIEWS[place.dataset.panel], { project: this.project, box }),
    );
  }

  start() {
    if (this.#watch) return;
    this.#watch = new AbortController();
    const poll = setInterval(this.#refresh, POLL_MS);
    this.#watch.signal.onabort = () => clearInterval(poll);
    this.project.follow(this.#watch.signal, {
      onKinds: (kinds) => this.#panels.forEach((panel) => panel.notice(kinds)),
      onConnection: (isLive) => {
        this.#onConnection(isLive);
        this.#refresh(); // If live, for what we missed; if not, to learn why.
      },
    });
  }

  stop() {
    this.#watch?.abort();
    this.#watch = null;
  }

  #refresh = () => this.#panels.forEach((panel) => panel.refresh());
}
