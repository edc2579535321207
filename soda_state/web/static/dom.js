// Building and updating the page. Text only ever becomes a text node, never markup.

const SVG_TAGS = new Set(["svg", "rect", "line", "path", "title", "text", "marker", "svg:a"]);
const HANDLERS = ["onclick", "onchange", "oninput", "onkeydown"];
const CONTROLS = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

/** An element: `h("p.hint", {title: "…"}, "text")`. The attributes may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag.replace("svg:", ""))
    : document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(name)) element[name] = value;
    else if (isPresent(value)) element.setAttribute(name, harmless(value));
  }
  for (const node of nodes(children)) element.append(node);
  return element;
}

/** Give `parent` these children. Nodes are kept where they can be, and with them the focus. */
export function show(parent, ...children) {
  const wanted = nodes(children);
  const wantedKeys = new Set(wanted.map(keyOf));
  for (const old of [...parent.childNodes]) if (!wantedKeys.has(keyOf(old))) old.remove();
  let cursor = parent.firstChild;
  for (const fresh of wanted) {
    let old = cursor;
    while (old && keyOf(old) !== keyOf(fresh)) old = old.nextSibling;
    if (old) update(old, fresh);
    if (old && old === cursor) cursor = cursor.nextSibling;
    else parent.insertBefore(old ?? fresh, cursor);
  }
  while (cursor?.nextSibling) cursor.nextSibling.remove();
  cursor?.remove();
}

/** If `change` removes the focused element, its like elsewhere in `parent` gets the focus. */
export function keepingFocus(parent, change) {
  const focused = document.activeElement;
  const wasInside = parent.contains(focused);
  change();
  if (!wasInside || document.activeElement === focused) return;
  // Only a link: a button in another row would do something else.
  const href = focused.getAttribute("href");
  const link = href && parent.querySelector(`a[href="${CSS.escape(href)}"]`);
  (focused.isConnected ? focused : link || parent).focus({ preventScroll: true });
}

/** Escape codes and direction overrides, spelled out as the command line does. */
export function harmless(text) {
  const spell = (mark) => {
    const hex = mark.charCodeAt(0).toString(16);
    return hex.length > 2 ? `\\u${hex}` : `\\x${hex.padStart(2, "0")}`;
  };
  return String(text).replaceAll("\r\n", "\n").replace(CONTROLS, spell);
}

function update(old, fresh) {
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    // Whether a <details> is open is for the reader to say.
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = fresh[name];
  const { value } = fresh;
  show(old, [...fresh.childNodes]);
  if (old.matches("input, select, textarea") && old.value !== value) old.value = value;
}

function nodes(children) {
  return children
    .flat(Infinity)
    .filter(isPresent)
    .map((child) => (child instanceof Node ? child : new Text(harmless(child))));
}

const isPresent = (value) => value !== null && value !== undefined && value !== false;
const keyOf = (node) => `${node.nodeName} ${node.classList?.[0]} ${node.dataset?.key}`;
