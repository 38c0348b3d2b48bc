// The page that lists the server's nodes and actors.

import { get } from "../api/client.js";
import { h, listRenderer, setText } from "../lib/dom.js";
import { formatCount } from "../lib/format.js";
import { poll } from "../lib/scheduler.js";

/** @import { ActorInfo, NodeInfo } from "../api/types.js" */

/**
 * For each column heading, a function that returns the cell's value. NaN means unknown.
 * @template Row
 * @typedef {Record<string, (row: Row) => string | number>} Columns
 */

const MAX_ACTORS = 300;

/** @type {Columns<NodeInfo>} */
const NODE_COLUMNS = {
  Node: (node) => node.name,
  Host: (node) => node.host,
  Labels: (node) => node.labels.join(", "),
  State: (node) => (node.answers ? "up" : "not responding"),
  Process: (node) => node.pid,
  Load: (node) => node.load,
};

/** @type {Columns<ActorInfo>} */
const ACTOR_COLUMNS = {
  Actor: (actor) => actor.name,
  Kind: (actor) => actor.kind,
  Node: (actor) => actor.node || `waiting ${actor.waiting}`,
  Restarts: (actor) => actor.restarts,
  Queued: (actor) => actor.queued ?? NaN,
  Handling: (actor) => actor.handling ?? NaN,
};

/** @param {AbortSignal} signal */
export function nodesPage(signal) {
  const nodeTable = table("Nodes", NODE_COLUMNS);
  const actorTable = table("Actors", ACTOR_COLUMNS);
  const totals = h("span.muted");
  const omittedNote = h("p.muted");
  const header = h("header.page-header", {}, h("h1", {}, "Nodes and actors"), totals);
  const body = h("div.scroll", {}, nodeTable.el, actorTable.el, omittedNote);

  async function refresh() {
    /** @type {{nodes: NodeInfo[], actors: ActorInfo[]}} */
    const { nodes, actors } = await get("/nodes");
    const omitted = actors.length - MAX_ACTORS;
    if (omitted > 0) actors.sort((a, b) => activity(b) - activity(a));
    setText(
      totals,
      `${formatCount(nodes.length, "node")} · ${formatCount(actors.length, "actor")}`,
    );
    setText(omittedNote, omitted > 0 ? `And ${formatCount(omitted, "quieter actor")}.` : "");
    nodeTable.update(nodes);
    actorTable.update(actors.slice(0, MAX_ACTORS));
  }

  poll(refresh, 1500, signal);
  return { el: h("main.nodes", {}, header, body) };
}

/**
 * A score that decides which actors are listed when there are too many.
 * @param {ActorInfo} actor
 */
function activity({ queued, restarts, handling }) {
  return 2 * ((queued ?? 0) + restarts) + (handling ?? 0);
}

/**
 * @template {{name: string}} Row
 * @param {string} caption
 * @param {Columns<Row>} columns
 */
function table(caption, columns) {
  const headings = Object.keys(columns).map((name) => h("th", {}, name));
  const body = h("tbody");
  const renderRows = listRenderer(body, () => {
    const cells = headings.map(() => h("td"));
    /** @param {{id: string, row: Row}} item */
    function update({ row }) {
      Object.values(columns).forEach((getValue, index) => {
        const value = getValue(row);
        setText(cells[index], Number.isNaN(value) ? "?" : String(value));
        cells[index].classList.toggle("muted", value === 0);
        for (const cell of [headings[index], cells[index]]) {
          cell.classList.toggle("number", typeof value === "number");
        }
      });
    }
    return { el: h("tr", {}, cells), update };
  });
  const head = h("thead", {}, h("tr", {}, headings));
  /** @param {Row[]} rows */
  const update = (rows) => renderRows(rows.map((row) => ({ id: row.name, row })));
  return { el: h("table", {}, h("caption", {}, caption), head, body), update };
}
