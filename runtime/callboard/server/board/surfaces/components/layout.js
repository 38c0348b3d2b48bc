// Components that contain other components.

import { h, listRenderer, memoizedRenderer, setAttribute, setText } from "../../lib/dom.js";
import { oneLine } from "../../lib/format.js";

/** @import { Children, ComponentFactory, Container, Dynamic } from "../types.js" */

/** @typedef {{title: Dynamic, child: string}} Tab */

/** @type {ComponentFactory<Container>} */
const flexContainer = ({ childRenderer }) => {
  const el = h("div");
  const renderChildren = childRenderer(el);
  return {
    el,
    update({ justify, align, direction, children }) {
      setAttribute(el, "data-justify", justify);
      setAttribute(el, "data-align", align);
      setAttribute(el, "data-direction", direction);
      renderChildren(children);
    },
  };
};

export { flexContainer as Column, flexContainer as List, flexContainer as Row };

/** @type {ComponentFactory<{child: string}>} */
export const Card = ({ childRenderer }) => {
  const el = h("div.card");
  const renderChildren = childRenderer(el);
  return { el, update: ({ child }) => renderChildren([child]) };
};

/** @type {ComponentFactory<{tabs: Tab[]}>} */
export const Tabs = ({ childRenderer, evaluateText }) => {
  const tabList = h("div", { role: "tablist", onkeydown });
  const panels = h("div");
  let selected = 0;
  /** @type {(Tab & {id: number})[]} */
  let tabs = [];

  /** @type {(items: typeof tabs) => void} */
  const renderButtons = listRenderer(tabList, ({ id }) => {
    const el = h("button", { type: "button", role: "tab", onclick: () => select(id) });
    return {
      el,
      update({ title }) {
        setText(el, evaluateText(title));
        setAttribute(el, "aria-selected", `${id === selected}`);
        el.tabIndex = id === selected ? 0 : -1;
      },
    };
  });

  // Hidden panels are rendered too, because the values of their inputs are sent with an action.
  /** @type {(items: typeof tabs) => void} */
  const renderPanels = listRenderer(panels, ({ id }) => {
    const el = h("div", { role: "tabpanel" });
    const renderChildren = childRenderer(el);
    return {
      el,
      update({ child }) {
        el.hidden = id !== selected;
        renderChildren([child]);
      },
    };
  });

  /** @param {number} index */
  function select(index) {
    selected = (index + tabs.length) % tabs.length;
    renderButtons(tabs);
    renderPanels(tabs);
  }

  /** @param {KeyboardEvent} event */
  function onkeydown({ key }) {
    if (key !== "ArrowLeft" && key !== "ArrowRight") return;
    select(selected + (key === "ArrowLeft" ? -1 : 1));
    tabList.querySelectorAll("button")[selected].focus();
  }

  return {
    el: h("div", {}, tabList, panels),
    update(component) {
      tabs = component.tabs.map((tab, id) => ({ ...tab, id }));
      select(Math.min(selected, tabs.length - 1));
    },
  };
};

/** @type {ComponentFactory<{trigger: string, content: string}>} */
export const Modal = ({ childRenderer }) => {
  const trigger = h("div");
  const content = h("div");
  const close = h("button.borderless", { type: "button" }, "Close");
  const dialog = h("dialog", { closedby: "any" }, content, close);
  const renderTrigger = childRenderer(trigger);
  const renderContent = childRenderer(content);
  /** @param {MouseEvent} event */
  const open = (event) => {
    event.stopPropagation(); // If the trigger is a button, its own action is not sent.
    dialog.showModal();
  };
  trigger.addEventListener("click", open, { capture: true });
  close.onclick = () => dialog.close();
  return {
    el: h("div", {}, trigger, dialog),
    update(component) {
      renderTrigger([component.trigger]);
      renderContent([component.content]);
    },
  };
};

/**
 * A placeholder for a plugin's component that has no equivalent here. It lists the properties.
 * @type {ComponentFactory<{name: string, properties: [string, Dynamic][], children: Children}>}
 */
export const StandIn = ({ childRenderer, evaluate }) => {
  const title = h("b");
  const propertyList = h("dl");
  const body = h("div", { "data-component": "Column" });
  const renderChildren = childRenderer(body);
  /** @type {(...namesAndValues: string[]) => void} */
  const renderProperties = memoizedRenderer(propertyList, (...texts) =>
    texts.map((text, index) => h(index % 2 ? "dd" : "dt", {}, text)),
  );
  return {
    el: h("div", {}, title, propertyList, body),
    update({ name, properties, children }) {
      setText(title, name);
      renderProperties(...properties.flatMap(([key, value]) => [key, oneLine(evaluate(value))]));
      renderChildren(children);
    },
  };
};
