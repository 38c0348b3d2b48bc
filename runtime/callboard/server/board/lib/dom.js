// Helpers that create and update DOM elements. A string only ever becomes a text node or the value
// of an attribute. It is never parsed as HTML.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

/** @typedef {Node | string | number | false | null | undefined | Child[]} Child */
/** @typedef {string | number | boolean | null | undefined} AttributeValue */
/** @typedef {Record<string, AttributeValue | ((event: never) => unknown)>} Attributes */

/**
 * A part of the page: its root element, and a function that brings the element up to date.
 * @template [Props=void]
 * @typedef {{el: Element, update?: (props: Props) => void}} View
 */

/**
 * The element type for a selector such as "p.muted".
 * @template {string} Selector
 * @typedef {Selector extends `${infer Tag}.${string}` ? ElementFor<Tag>
 *   : Selector extends keyof HTMLElementTagNameMap ? HTMLElementTagNameMap[Selector]
 *   : HTMLElement} ElementFor
 */

/**
 * Creates an HTML element.
 * @template {string} Selector
 * @param {Selector} selector A tag name with optional classes, such as "p.muted".
 * @param {Attributes} attributes A function, such as `onclick`, is added as an event listener.
 * @param {Child[]} children
 */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = initialize(document.createElement(tag), classes, attributes, children);
  return /** @type {ElementFor<Selector>} */ (element);
}

/**
 * Creates an SVG element. The arguments are the same as those of `h`.
 * @param {string} selector
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  return initialize(document.createElementNS(SVG_NAMESPACE, tag), classes, attributes, children);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {string[]} classes
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function initialize(element, classes, attributes, children) {
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value !== "function") setAttribute(element, name, value);
    else element.addEventListener(name.slice(2), /** @type {EventListener} */ (value));
  }
  return setChildren(element, children);
}

/**
 * Replaces the children of an element. Flattens arrays, and skips false, null, undefined and "".
 * @template {Element} E
 * @param {E} element
 * @param {Child[]} children
 */
export function setChildren(element, ...children) {
  /** @param {Child} child */
  function append(child) {
    if (Array.isArray(child)) child.forEach(append);
    else if (child instanceof Node) element.append(child);
    else if (child || child === 0) element.append(String(child));
  }
  element.replaceChildren();
  append(children);
  return element;
}

/**
 * Sets an attribute. True sets it to "", and false, null and undefined remove it.
 * @param {Element} element
 * @param {string} name
 * @param {AttributeValue} value
 */
export function setAttribute(element, name, value) {
  const text = value === true ? "" : String(value);
  if (value === false || value == null) element.removeAttribute(name);
  else if (element.getAttribute(name) !== text) element.setAttribute(name, text);
}

/**
 * Sets the text of an element only if it has changed, which preserves the user's selection.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Returns a function that sets the children of `element` to `render(...args)`. The function does
 * nothing if its arguments are the same as in the previous call.
 * @template {unknown[]} Args
 * @param {Element} element
 * @param {(...args: Args) => Child} render
 * @returns {(...args: Args) => void}
 */
export function memoizedRenderer(element, render) {
  /** @type {Args | undefined} */
  let previous;
  return (...args) => {
    if (previous?.every((value, index) => value === args[index])) return;
    previous = args;
    setChildren(element, render(...args));
  };
}

/**
 * Returns a function that renders a list of items into `parent`, with one view for each `id`.
 * Existing views are updated in place, which preserves focus and text that is being typed.
 * @template {{id: string | number}} Item
 * @param {Element} parent
 * @param {(item: Item) => View<Item>} createView
 * @returns {(items: Item[]) => void}
 */
export function listRenderer(parent, createView) {
  /** @type {Map<string | number, View<Item>>} */
  let views = new Map();
  return (items) => {
    const previous = views;
    const current = items.map((item) => previous.get(item.id) ?? createView(item));
    views = new Map(items.map((item, index) => [item.id, current[index]]));
    for (const [id, view] of previous) if (!views.has(id)) view.el.remove();
    let next = parent.firstChild;
    for (const item of items) {
      const view = /** @type {View<Item>} */ (views.get(item.id));
      if (view.el === next) next = view.el.nextSibling;
      else parent.insertBefore(view.el, next);
      view.update?.(item);
    }
  };
}
