// Renders the component tree of a surface. Elements are reused when the surface changes, which
// preserves focus, selected tabs and open dialogs.

import { listRenderer, setAttribute } from "../lib/dom.js";
import { toText } from "../lib/format.js";
import { Chart } from "./components/chart.js";
import * as content from "./components/content.js";
import * as inputs from "./components/inputs.js";
import * as layout from "./components/layout.js";
import { Table } from "./components/table.js";
import { resolvePath } from "./json-pointer.js";

/** @import { Surface } from "./state.js" */
/** @import { Children, ClickHandler, Component, ComponentFactory } from "./types.js" */

/** @typedef {{id: string, component: Component, scope: string}} Item */

/** @type {Record<string, ComponentFactory<never>>} */
const FACTORIES = { ...content, ...inputs, ...layout, Chart, Table };

/**
 * Returns a function that renders child components into `parent`.
 * @param {Element} parent
 * @param {Surface} surface
 * @param {ClickHandler} onClick
 * @param {string} parentScope
 * @returns {(children: Children) => void}
 */
export function childRenderer(parent, surface, onClick, parentScope) {
  /** @type {(items: Item[]) => void} */
  const renderItems = listRenderer(parent, (item) => componentView(item, surface, onClick));
  return (children) => {
    // A component can be listed more than once, so each occurrence gets a number.
    /** @type {Map<string, number>} */
    const occurrences = new Map();
    const items = expandChildren(children, surface, parentScope).flatMap(({ id, scope }) => {
      const component = surface.components.get(id);
      if (!component) return [];
      const key = JSON.stringify([id, scope, component.component, component.variant]);
      occurrences.set(key, (occurrences.get(key) ?? 0) + 1);
      return { id: `${key} ${occurrences.get(key)}`, component, scope };
    });
    renderItems(items);
  };
}

/**
 * Returns the id and scope of each child. A template has one child for each item of its list.
 * @param {Children} children
 * @param {Surface} surface
 * @param {string} scope
 */
function expandChildren(children, surface, scope) {
  if (Array.isArray(children)) return children.map((id) => ({ id, scope }));
  const path = resolvePath(children.path, scope);
  const records = surface.records({ path }, scope);
  return records.map((_, index) => ({ id: children.componentId, scope: `${path}/${index}` }));
}

/**
 * @param {Item} item
 * @param {Surface} surface
 * @param {ClickHandler} onClick
 */
function componentView({ component: { component: type, variant }, scope }, surface, onClick) {
  /** @param {unknown} value */
  const evaluateText = (value) => toText(surface.evaluate(value, scope));
  // The server has checked that the component has the properties that its type requires.
  const factory = /** @type {ComponentFactory<Component>} */ (FACTORIES[type]);
  const view = factory({
    surface,
    scope,
    variant,
    evaluate: (value) => surface.evaluate(value, scope),
    evaluateText,
    childRenderer: (parent) => childRenderer(parent, surface, onClick, scope),
    onClick,
  });
  const { el } = view;
  setAttribute(el, "data-component", type);
  setAttribute(el, "data-variant", variant);

  /** @param {Item} item */
  function update({ component }) {
    const { weight = 0, accessibility } = component;
    el.style.flex = weight > 0 ? `${weight} 1 0` : "";
    setAttribute(el, "aria-label", evaluateText(accessibility?.label) || null);
    setAttribute(el, "aria-description", evaluateText(accessibility?.description) || null);
    view.update(component);
  }

  return { el, update };
}
