// Long lists, a page at a time, so that no screen grows with the project.

import { changed, go, here } from "./address.js";
import { h } from "./dom.js";

export class Pages {
  #index;
  #turnTo;

  constructor(size, index, turnTo) {
    this.size = size;
    this.offset = index * size;
    this.#index = index;
    this.#turnTo = turnTo;
  }

  /** The pages of a view's main list, whose number is in the address. */
  static inAddress(size) {
    const index = Math.max(parseInt(here().page) || 1, 1) - 1;
    return new Pages(size, index, (to) => go(changed({ page: to > 0 && to + 1 })));
  }

  /** If the list has shrunk to `total`, the page is its last. It starts on that of item `first`. */
  static inPanel(panel, name, size, total = Infinity, first = 0) {
    const key = `page of ${name}`;
    const wanted = panel.state[key] ?? Math.floor(first / size);
    const index = Math.min(wanted, Math.max(Math.ceil(total / size) - 1, 0));
    return new Pages(size, index, (to) => panel.choose({ [key]: to }));
  }

  /** A query's arguments. One more is asked for, to learn whether there is a next page. */
  get query() {
    return { offset: this.offset, limit: this.size + 1 };
  }

  of(items) {
    return items.slice(this.offset, this.offset + this.size);
  }

  /** For a list whose length is known. */
  controls(total) {
    return this.#controls(total, ` of ${total.toLocaleString()}`);
  }

  /** For what `query` fetched. */
  controlsAfter(fetched) {
    return this.#controls(this.offset + fetched.length, "");
  }

  #controls(total, ofTotal) {
    if (total <= this.size && this.#index === 0) return null;
    const last = Math.min(this.offset + this.size, total);
    const button = (label, to, isPossible) => {
      const onclick = () => isPossible && this.#turnTo(to);
      return h("button", { type: "button", "aria-disabled": String(!isPossible), onclick }, label);
    };
    const range = `${(this.offset + 1).toLocaleString()}–${last.toLocaleString()}${ofTotal}`;
    return h(
      "div.pager",
      h("span.aside", last > this.offset ? range : "No more"),
      button("Previous", this.#index - 1, this.#index > 0),
      button("Next", this.#index + 1, last < total),
    );
  }
}

/** A list that is all loaded, as rows and the controls that turn its pages. */
export function pagedRows(panel, name, size, items, row, first = 0) {
  const pages = Pages.inPanel(panel, name, size, items.length, first);
  return [
    h("ul.rows", { "data-key": name }, pages.of(items).map(row)),
    pages.controls(items.length),
  ];
}
