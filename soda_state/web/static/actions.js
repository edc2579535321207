// A panel's buttons that send commands: one at a time, each once, and with its outcome shown.

import { ApiError } from "./api.js";
import { h } from "./dom.js";
import { supervisor } from "./fields.js";
import { longText } from "./text.js";

const SUCCESS_SHOWN_MS = 20_000;
const POLL_MS = 1000;
const QUEUED = "Queued. It is applied once the writer reaches it.";

export class Actions {
  #panel;
  #isBusy = false;
  #outcome = {};
  #timer;
  #actor;
  #warnings = [];

  constructor(panel) {
    this.#panel = panel;
  }

  /** A button that runs `work`, unless `isOff`. The other options are its attributes. */
  button(label, work, { isOff = false, ...attributes } = {}) {
    const onclick = (event) => {
      // The second click of a double click may land on the row that has moved under the pointer.
      if (event.detail < 2 && !isOff) this.run(work);
    };
    // It is never `disabled`, which would take the focus away.
    const state = { "aria-disabled": (this.#isBusy || isOff) && "true", "data-key": label };
    return h("button", { type: "button", onclick, ...state, ...attributes }, label);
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
    // Until the panel shows what has changed, a second press would act on the old state.
    const drawn = this.#panel.refresh();
    this.#panel.refreshAll();
    await drawn;
    this.#isBusy = false;
    this.say(text, tone);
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

  /** A command's result, however long it takes. */
  async complete(kind, args) {
    const { id, status, result } = await this.#sendOnce(kind, args);
    return status === "queued" ? this.resultOf(id) : result;
  }

  /** This polls, since a few waiting requests would hold all of the browser's connections. */
  async resultOf(id) {
    for (;;) {
      const receipt = await this.#panel.project
        .ask("journal.show", { command_id: id })
        .catch((error) => {
          if (!["not_found", "unreachable"].includes(error.code)) throw error;
        });
      if (receipt?.result.error) throw new ApiError(receipt.result.error);
      if (receipt) return receipt.result.result;
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    }
  }

  /** A panel's last command keeps its id until it is answered, so that a repeat applies it once. */
  async #sendOnce(kind, args) {
    const actor = this.#actor;
    const what = JSON.stringify([kind, args, actor]);
    const key = `soda-state unanswered ${this.#panel.name}`;
    const last = JSON.parse(sessionStorage.getItem(key));
    const id = last?.what === what ? last.id : newId();
    sessionStorage.setItem(key, JSON.stringify({ what, id }));
    const receipt = await this.#panel.project.send(kind, args, { id, actor }).catch((error) => {
      error.message += " It is safe to send this again.";
      throw error;
    });
    sessionStorage.removeItem(key);
    if (receipt.error && receipt.status !== "queued") throw new ApiError(receipt.error);
    return receipt;
  }
}

// Not randomUUID, which is missing over plain HTTP to another machine.
const newId = () => `web-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(16)}`;
