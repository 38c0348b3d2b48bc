// The sidebar: the list of conversations and tasks, the connection warning and the theme selector.

import { connection } from "../api/client.js";
import { h, listRenderer, setAttribute, setText } from "../lib/dom.js";
import { formatTimestamp } from "../lib/format.js";
import { currentRoute, routeHref } from "../lib/router.js";
import { scheduleRender } from "../lib/scheduler.js";
import { recent, taskTitle } from "../state/recent-tasks.js";
import { selectOptions, setStatusIcon, statusIcon } from "./widgets.js";

/** @import { TaskSummary } from "../api/types.js" */

/**
 * A conversation, or a task that has none.
 * @typedef {object} Item
 * @property {string} id
 * @property {TaskSummary} first The first task, which provides the title.
 * @property {TaskSummary} current The earliest unfinished task, or else the last task.
 */

const THEME_KEY = "callboard.theme";

export function sidebar() {
  const list = h("div.conversation-list");
  const offlineWarning = h("p.warning", { role: "status" });
  const nodesLink = h("a.nav-link", { href: routeHref({ page: "nodes" }) }, "Nodes and actors");
  const el = h(
    "nav.sidebar",
    {},
    h("div.brand", {}, h("img", { src: "board/icon.svg", alt: "" }), "Callboard"),
    h("a.button", { href: "#" }, "New conversation"),
    list,
    offlineWarning,
    h("footer", {}, nodesLink, themeSelector()),
  );
  const renderLinks = listRenderer(list, conversationLink);

  function update() {
    renderLinks(groupByConversation(recent.tasks));
    setAttribute(nodesLink, "aria-current", currentRoute().page === "nodes" && "page");
    const isOffline = connection.state === "offline";
    setText(offlineWarning, isOffline ? "The server is not responding. Retrying…" : "");
  }

  return { el, update };
}

/**
 * Returns one item for each conversation, with the most recently used first.
 * @param {TaskSummary[]} tasks
 */
function groupByConversation(tasks) {
  /** @type {Map<string, Item>} */
  const items = new Map();
  for (const task of tasks) {
    const id = task.conversation || task.id;
    const { first = task, current = task } = items.get(id) ?? {};
    items.delete(id);
    items.set(id, { id, first, current: current.ended ? task : current });
  }
  return [...items.values()].reverse();
}

/** @param {Item} item */
function conversationLink({ id, first }) {
  const icon = statusIcon();
  const subtitle = h("small.muted");
  const href = routeHref(first.conversation ? { conversation: id } : { task: id });
  const title = h("span", {}, taskTitle(first));
  const el = h("a.nav-link.conversation-link", { href }, icon, title, subtitle);

  /** @param {Item} item */
  function update({ current }) {
    const { conversation, task } = currentRoute();
    setStatusIcon(icon, current.status);
    setText(subtitle, `${current.target} · ${formatTimestamp(current.started)}`);
    setAttribute(el, "aria-current", id === (conversation ?? task) && "page");
  }

  return { el, update };
}

function themeSelector() {
  const options = selectOptions(["Auto", "Light", "Dark"]);
  const select = h("select", { "aria-label": "Theme", oninput: applyTheme }, options);

  function applyTheme() {
    document.documentElement.dataset.theme = select.value;
    localStorage.setItem(THEME_KEY, select.value);
    scheduleRender();
  }

  select.value = localStorage.getItem(THEME_KEY) ?? "Auto";
  applyTheme();
  return select;
}
