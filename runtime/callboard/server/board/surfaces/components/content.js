// Components that display content. A URL is shown as text, and is never fetched or linked.

import { renderMarkdown } from "../../components/markdown.js";
import { h, memoizedRenderer, setAttribute, setText, svg } from "../../lib/dom.js";
import { oneLine, toText } from "../../lib/format.js";
import { getOwn } from "../../lib/json.js";
import { ICONS } from "../icons.js";

/** @import { ComponentFactory, Dynamic } from "../types.js" */

/** @type {ComponentFactory<{text: Dynamic}>} */
export const Text = ({ evaluateText, variant }) => {
  const level = variant?.match(/^h(\d)$/)?.[1];
  const el = h("div.markdown", level ? { role: "heading", "aria-level": level } : {});
  /** @type {(text: string) => void} */
  const render = memoizedRenderer(el, (text) => renderMarkdown(text, { links: false }));
  return { el, update: ({ text }) => render(evaluateText(text)) };
};

/** @type {ComponentFactory<{name: Dynamic}>} */
export const Icon = ({ evaluate }) => {
  const shape = svg("path");
  const el = iconElement(shape);
  return {
    el,
    update(component) {
      const icon = evaluate(component.name);
      const name = typeof icon === "string" && icon;
      const customPath = getOwn(icon, "svgPath");
      setAttribute(shape, "d", toText(customPath ?? getOwn(ICONS, name || "") ?? ICONS.help));
      el.classList.toggle("solid", Boolean(customPath) || name === "star" || name === "favorite");
      if (!component.accessibility?.label) setAttribute(el, "aria-label", name);
    },
  };
};

/** @param {SVGElement} shape */
function iconElement(shape) {
  return svg("svg.icon", { viewBox: "0 0 24 24", role: "img" }, shape);
}

/**
 * Returns a component that shows the description and URL of a media file instead of the file.
 * @param {string} defaultCaption
 * @param {string} iconPath
 * @returns {ComponentFactory<{description?: Dynamic, url: Dynamic}>}
 */
function mediaPlaceholder(defaultCaption, iconPath) {
  return ({ evaluateText }) => {
    const caption = h("span");
    const address = h("small");
    const icon = iconElement(svg("path", { d: iconPath }));
    const el = h("div.media-placeholder", {}, icon, h("div", {}, caption, address));
    return {
      el,
      update({ description, url }) {
        setText(caption, evaluateText(description) || defaultCaption);
        setText(address, oneLine(evaluateText(url), 300));
        setAttribute(el, "title", `${caption.textContent}, not loaded: ${address.textContent}`);
      },
    };
  };
}

export const Image = mediaPlaceholder("Image", ICONS.photo);
export const Video = mediaPlaceholder("Video", ICONS.play);
export const AudioPlayer = mediaPlaceholder("Audio", ICONS.volumeUp);

/** @type {ComponentFactory<{axis?: string}>} */
export const Divider = () => {
  const el = h("hr");
  return { el, update: ({ axis }) => setAttribute(el, "aria-orientation", axis) };
};
