// The Table component. The user can sort it by a column, and expand it if it has many rows.

import { h, listRenderer, memoizedRenderer, setAttribute, setText } from "../../lib/dom.js";
import { formatCount, toText } from "../../lib/format.js";
import { getOwn } from "../../lib/json.js";

/** @import * as a2ui from "../types.js" */

/** @typedef {{id: string, key: string, label: string, isNumeric: boolean}} Column */
/** @typedef {{key: string, descending: boolean} | null} SortOrder */

const INITIAL_ROW_LIMIT = 100;
const { compare } = new Intl.Collator([], { numeric: true });

/** @type {a2ui.ComponentFactory<a2ui.Table>} */
export const Table = ({ surface, scope, evaluateText }) => {
  const title = h("figcaption");
  const headerRow = h("tr");
  const body = h("tbody");
  const moreButton = h("button.borderless", { type: "button", onclick: showMore });
  const renderHeaders = listRenderer(headerRow, headerCell);
  const renderBody = memoizedRenderer(body, createRows);
  /** @type {SortOrder} */
  let sortOrder = null;
  let rowLimit = INITIAL_ROW_LIMIT;

  function showMore() {
    rowLimit *= 3;
    surface.render();
  }

  /** @param {Column} column */
  function headerCell({ key }) {
    const button = h("button", { type: "button" });
    button.onclick = () => {
      sortOrder = { key, descending: sortOrder?.key === key && !sortOrder.descending };
      surface.render();
    };
    const el = h("th", { scope: "col" }, button);

    /** @param {Column} column */
    function update({ label, isNumeric }) {
      const direction = sortOrder?.descending ? "descending" : "ascending";
      setText(button, label);
      el.classList.toggle("number", isNumeric);
      setAttribute(el, "aria-sort", sortOrder?.key === key && direction);
    }

    return { el, update };
  }

  /**
   * Updates the header, and returns the rows.
   * @param {a2ui.Table["columns"]} definitions
   * @param {unknown[]} records
   * @param {SortOrder} order
   * @param {number} limit
   */
  function createRows(definitions, records, order, limit) {
    const columns = definitions.map((column, index) => {
      const { key, label = key } = typeof column === "string" ? { key: column } : column;
      const isNumeric = records.every((record) => typeof (getOwn(record, key) ?? 0) === "number");
      return { id: `${index} ${key}`, key, label, isNumeric };
    });
    renderHeaders(columns);
    const visible = sortRecords(records, order).slice(0, limit);
    return visible.map((record) => {
      const cells = columns.map(({ key, isNumeric }) =>
        h(isNumeric ? "td.number" : "td", {}, toText(getOwn(record, key))),
      );
      return h("tr", {}, cells);
    });
  }

  const table = h("table", {}, h("thead", {}, headerRow), body);
  return {
    el: h("figure", {}, title, h("div.table-scroll", { tabindex: 0 }, table, moreButton)),
    update(component) {
      const records = surface.records(component.rows, scope);
      setText(title, evaluateText(component.title));
      renderBody(component.columns, records, sortOrder, rowLimit);
      moreButton.hidden = records.length <= rowLimit;
      setText(moreButton, `Show more of ${formatCount(records.length, "row")}`);
    },
  };
};

/**
 * Returns the records in sorted order. Missing values come last in both directions.
 * @param {unknown[]} records
 * @param {SortOrder} order
 */
function sortRecords(records, order) {
  if (!order) return records;
  return records.toSorted((...pair) => {
    const [a, b] = pair.map((record) => getOwn(record, order.key));
    if (a == null || b == null) return Number(a == null) - Number(b == null);
    const difference =
      typeof a === "number" && typeof b === "number" ? a - b : compare(toText(a), toText(b));
    return order.descending ? -difference : difference;
  });
}
