// What the reader types. It is stored at each key, so that no update or reload loses it.

import { changed, here, replace } from "./address.js";
import { h } from "./dom.js";

const NAME = "soda-state name";
const PRIORITIES = ["P0, most urgent", "P1", "P2", "P3", "P4, least urgent"];

const prefixOf = (panel) => `soda-state draft ${panel.project.id} `;

/** Text that has yet to be sent. It lasts as long as the browser's tab. */
export class Draft {
  #key;
  #original;

  /** Until the reader types, the text is `original`. */
  constructor(panel, name, original = "") {
    this.#key = prefixOf(panel) + name;
    this.#original = String(original);
  }

  /** The rest of each stored draft's name that begins with `start`. */
  static namesAfter(panel, start) {
    const prefix = prefixOf(panel) + start;
    return Object.keys(sessionStorage)
      .filter((key) => key.startsWith(prefix))
      .map((key) => key.slice(prefix.length));
  }

  get text() {
    return sessionStorage.getItem(this.#key) ?? this.#original;
  }

  get isChanged() {
    return this.text !== this.#original;
  }

  forget() {
    sessionStorage.removeItem(this.#key);
  }

  #store = ({ target: { value } }) =>
    value === this.#original ? this.forget() : sessionStorage.setItem(this.#key, value);

  priorityField() {
    const options = PRIORITIES.map((label, value) => h("option", { value }, label));
    return filled(
      h("select", { "aria-label": "Priority", onchange: this.#store }, options),
      this.text,
    );
  }

  /** Ctrl+Enter calls `onSend`, and so does Enter in a field of one line. */
  field(tag, label, attributes, onSend) {
    const oninput = this.#store;
    const onkeydown = ({ key, ctrlKey, metaKey, isComposing, repeat }) => {
      const isSend = key === "Enter" && (tag === "input" || ctrlKey || metaKey);
      if (isSend && !isComposing && !repeat) onSend();
    };
    return filled(h(tag, { "aria-label": label, ...attributes, oninput, onkeydown }), this.text);
  }

  /** Give the text to `send`, and then forget it unless more has been typed meanwhile. */
  async sendWith(send, ifEmpty = null) {
    const { text } = this;
    if (ifEmpty && !text.trim()) throw new Error(ifEmpty);
    const outcome = await send(text);
    if (this.text === text) this.forget();
    return outcome;
  }
}

export const forgetDrafts = () => sessionStorage.clear();

/** The actor of every command that the page sends. */
export const supervisor = () => localStorage.getItem(NAME)?.trim() || "web";

export function nameField() {
  const oninput = ({ target }) => localStorage.setItem(NAME, target.value);
  const attributes = { "aria-label": "Your name", placeholder: "Your name", maxlength: 200 };
  return filled(h("input.name", { ...attributes, oninput }), localStorage.getItem(NAME) ?? "");
}

export function searchField(label) {
  const oninput = ({ target }) => replace(changed({ q: target.value, page: null }));
  const attributes = { type: "search", "aria-label": label, placeholder: label };
  return filled(h("input.search", { ...attributes, oninput }), here().q ?? "");
}

const filled = (field, value) => Object.assign(field, { value });
