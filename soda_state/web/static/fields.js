// What the reader types. It is stored at each key, so that no update or reload loses it.

import { changed, here, replace } from "./address.js";
import { h } from "./dom.js";

const NAME = "soda-state name";

/** Text that has yet to be sent. It lasts as long as the browser's tab. */
export class Draft {
  #key;

  constructor(panel, name) {
    this.#key = `soda-state draft ${panel.project.id} ${name}`;
  }

  get text() {
    return sessionStorage.getItem(this.#key) ?? "";
  }

  /** Ctrl+Enter calls `onSend`, and so does Enter in a field of one line. */
  field(tag, label, attributes, onSend) {
    const oninput = ({ target }) => sessionStorage.setItem(this.#key, target.value);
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
    if (this.text === text) sessionStorage.removeItem(this.#key);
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
