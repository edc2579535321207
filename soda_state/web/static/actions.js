// A panel's buttons that send commands: one at a time, each once, and with its outcome shown.

import { ApiError } from "./api.js";
import { h } from "./dom.js";
import { supervisor } from "./fields.js";
import { longText } from "./text.js";

const SUCCESS_SHOWN_MS = 20_000;
const QUEUED = "Queued. It is applied once the writer reaches it.";

export class Actions {
  #panel;
  #isBusy = false;
  #outcome = {};
  #timer;
  #actor;
  #warnings = [];
  #unanswered = new Map();

  constructor(panel) {
    this.#panel = panel;
  }

  /** A button that runs `work`. Its attributes may have `disabled`, `class` and so on. */
  button(label, work, attributes = {}) {
    const onclick = (event) => {
      // The second click of a double click may land on the row that has moved under the pointer.
      if (event.detail < 2) this.run(work);
    };
    // Not `disabled` while busy, which would take the focus away.
    const state = { "aria-disabled": this.#isBusy && "true", "data-key": label };
    return h("button", { type: "button", onclick, ...state, ...attributes }, label);
  }

  get isWarning() {
    return this.#outcome.tone === "warn";
  }

  outcome() {
    const { text, tone } = this.#outcome;
    return h("div.outcome", { role: "status", "data-tone": tone }, text && longText(text));
  }

  /** `work` gives what to tell the reader, or throws. */
  async run(work) {
    if (this.#isBusy) return;
    this.#isBusy = true;
    this.#actor = supervisor();
    this.#warnings = [];
    this.say("Sending…");
    const [text, tone] = await work().then(
      (text) =>
        this.#warnings.length > 0 ? [[text, ...this.#warnings].join(" "), "warn"] : [text, "good"],
      (error) => [error.message, "bad"],
    );
    this.#isBusy = false;
    this.say(text, tone);
    this.#panel.refreshAll();
  }

  say(text, tone = "plain") {
    this.#outcome = { text, tone };
    clearTimeout(this.#timer);
    if (tone === "good" || tone === "warn")
      this.#timer = setTimeout(() => this.say(null), SUCCESS_SHOWN_MS);
    this.#panel.redraw();
  }

  /** Send a command, and give what `describe` makes of its result. Throws if it is refused. */
  async send(kind, args, describe) {
    const receipt = await this.#sendOnce(kind, args);
    if (receipt.status === "queued") return QUEUED;
    this.#warnings.push(...(receipt.warnings ?? []));
    return describe(receipt.result);
  }

  /** A command's result, however long it takes. Short requests outlast any proxy's timeout. */
  async complete(kind, args) {
    for (;;) {
      const { status, result } = await this.#sendOnce(kind, args, { keepId: true });
      if (status === "applied") return result;
    }
  }

  /** What got no answer keeps its id, so that sending it again cannot apply it twice. */
  async #sendOnce(kind, args, { keepId = false } = {}) {
    const actor = this.#actor;
    const what = JSON.stringify([kind, args, actor]);
    const id = this.#unanswered.get(what) ?? newId();
    this.#unanswered.set(what, id);
    const receipt = await this.#panel.project.send(kind, args, { id, actor }).catch((error) => {
      error.message += " It is safe to send this again.";
      throw error;
    });
    const isQueued = receipt.status === "queued";
    if (!(isQueued && keepId)) this.#unanswered.delete(what);
    if (receipt.error && !isQueued) throw new ApiError(receipt.error);
    return receipt;
  }
}

// Not randomUUID, which is missing over plain HTTP to another machine.
const newId = () => `web-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(16)}`;
