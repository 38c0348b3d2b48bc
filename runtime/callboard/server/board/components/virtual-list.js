// A scrolling list that creates elements only for the rows in or near the viewport.

import { h, listRenderer } from "../lib/dom.js";
import { scheduleRender } from "../lib/scheduler.js";

/** @import { Attributes, View } from "../lib/dom.js" */

const ROW_HEIGHT = 30;
/** The number of extra rows that are rendered above and below the viewport. */
const OVERSCAN = 25;

/**
 * @template {{id: string}} Item
 * @param {(item: Item) => View<Item>} createRow
 * @param {Attributes} attributes The attributes of the element that contains the rows.
 */
export function virtualList(createRow, attributes) {
  const visibleRows = h("div.visible-rows", attributes);
  const spacer = h("div", {}, visibleRows);
  const el = h("div.virtual-list", { onscroll: scheduleRender }, spacer);
  const renderRows = listRenderer(visibleRows, createRow);

  /**
   * @param {Item[]} items
   * @param {number} scrollToIndex The index of a row to scroll into view, or -1.
   */
  function update(items, scrollToIndex) {
    spacer.style.height = `${items.length * ROW_HEIGHT}px`;
    const offset = scrollToIndex * ROW_HEIGHT - el.scrollTop;
    if (scrollToIndex >= 0 && (offset < 0 || offset > el.clientHeight - ROW_HEIGHT)) {
      el.scrollTop += offset - el.clientHeight / 2;
    }
    const first = Math.max(0, Math.floor(el.scrollTop / ROW_HEIGHT) - OVERSCAN);
    visibleRows.style.translate = `0 ${first * ROW_HEIGHT}px`;
    renderRows(items.slice(first, first + Math.ceil(el.clientHeight / ROW_HEIGHT) + 2 * OVERSCAN));
  }

  return { el, update };
}
