// The Calls tab: a tree of all calls of a run, which the user can collapse, filter and search.

import { virtualList } from "../components/virtual-list.js";
import { selectOptions, setStatusIcon, statusIcon } from "../components/widgets.js";
import { h, setAttribute, setText } from "../lib/dom.js";
import { formatCount } from "../lib/format.js";
import { currentRoute, updateRoute } from "../lib/router.js";
import { scheduleRender } from "../lib/scheduler.js";
import { callName, callSummary } from "../state/call-tree.js";

/** @import { Status } from "../api/types.js" */
/** @import { Call } from "../state/call-tree.js" */
/** @import { Run } from "../state/run.js" */

/** @type {Record<string, (status: Status) => boolean>} */
const FILTERS = {
  All: () => true,
  Unfinished: (status) => ["pending", "running", "waiting", "cancelling"].includes(status),
  Failed: (status) => status === "failed" || status === "lost",
};

/** @param {Run} run */
export function callsTab(run) {
  /** @param {string} name */
  const labelled = (name) => ({ "aria-label": name, placeholder: name, oninput: scheduleRender });
  const search = h("input", { type: "search", ...labelled("Find a call") });
  const filter = h("select", labelled("Show"), selectOptions(Object.keys(FILTERS)));
  const callCount = h("span.muted.call-count");
  const list = virtualList(row, { role: "tree", "aria-label": "Calls", tabindex: 0, onkeydown });
  const el = h("div.tree", {}, h("div.toolbar", {}, search, filter, callCount), list.el);
  /** @type {Set<Call>} */
  const collapsed = new Set();
  /** @type {Call[]} */
  let rows = [];
  let rowsCacheKey = "";
  /** @type {string | undefined} */
  let selectedId;

  /** @param {Call} call */
  function row(call) {
    const toggle = h("span.expand-toggle", {
      onclick: () => setCollapsed(call, !collapsed.has(call)),
    });
    const icon = statusIcon();
    const name = h("span.name", { "data-kind": call.kind }, callName(call));
    const summary = h("span.summary");
    const node = h("span.node");
    const time = h("span.time");
    /** @param {MouseEvent} event */
    const onclick = ({ target }) => {
      if (target !== toggle) updateRoute({ call: call.id });
    };
    const attributes = { role: "treeitem", "aria-level": call.depth + 1, onclick };
    const el = h("div.row", attributes, toggle, icon, name, summary, node, time);
    el.style.setProperty("--depth", String(call.depth));

    function update() {
      setAttribute(el, "aria-expanded", call.children.length ? String(!collapsed.has(call)) : null);
      setAttribute(el, "aria-selected", String(call.id === selectedId));
      setStatusIcon(icon, call.status);
      setText(summary, callSummary(call));
      setText(node, call.node);
      setText(time, run.formatElapsed(call));
    }

    return { el, update };
  }

  /**
   * @param {Call} call
   * @param {boolean} isCollapsed
   */
  function setCollapsed(call, isCollapsed) {
    if (isCollapsed) collapsed.add(call);
    else collapsed.delete(call);
    rowsCacheKey = "";
    scheduleRender();
  }

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    const index = rows.findIndex((call) => call.id === currentRoute().call);
    /** @type {Record<string, number>} */
    const targets = { ArrowDown: index + 1, ArrowUp: index - 1, Home: 0, End: rows.length - 1 };
    const next = rows[targets[event.key]];
    if (next) updateRoute({ call: next.id });
    else if (index >= 0 && event.key === "ArrowLeft") setCollapsed(rows[index], true);
    else if (index >= 0 && event.key === "ArrowRight") setCollapsed(rows[index], false);
    else return;
    event.preventDefault();
  }

  /** Returns the calls that match the filter and the search, and their ancestors. */
  function matchingCalls() {
    /** @type {Set<Call>} */
    const matches = new Set();
    const query = search.value.trim().toLowerCase();
    for (const call of run.calls.values()) {
      if (!FILTERS[filter.value](call.status)) continue;
      if (query && !`${callName(call)} ${callSummary(call)}`.toLowerCase().includes(query))
        continue;
      /** @type {Call | undefined} */
      let each = call;
      for (; each && !matches.has(each); each = each.parent) matches.add(each);
    }
    return matches;
  }

  function flattenTree() {
    const matches = matchingCalls();
    /** @type {Call[]} */
    const flattened = [];
    /** @param {Call} call */
    function visit(call) {
      if (!matches.has(call)) return;
      flattened.push(call);
      if (!collapsed.has(call)) call.children.forEach(visit);
    }
    if (run.root) visit(run.root);
    return flattened;
  }

  function update() {
    const cacheKey = `${run.version} ${filter.value} ${search.value}`;
    if (cacheKey !== rowsCacheKey) {
      rows = flattenTree();
      rowsCacheKey = cacheKey;
    }
    const { call } = currentRoute();
    const scrollToIndex = call === selectedId ? -1 : rows.findIndex(({ id }) => id === call);
    if (scrollToIndex >= 0 || !call) selectedId = call;
    setText(callCount, formatCount(Math.max(run.calls.size - 1, 0), "call"));
    list.update(rows, scrollToIndex);
  }

  return { el, update };
}
