// The entry point. It stores the token from the URL, and renders the page for the current route.

import { connection, setToken } from "./api/client.js";
import { sidebar } from "./components/sidebar.js";
import { toasts } from "./components/widgets.js";
import { h, listRenderer } from "./lib/dom.js";
import { currentRoute, updateRoute } from "./lib/router.js";
import { poll, scheduleRender, setRenderer } from "./lib/scheduler.js";
import { conversationPage } from "./pages/conversation.js";
import { newConversationPage } from "./pages/new-conversation.js";
import { nodesPage } from "./pages/nodes.js";
import { signInPage } from "./pages/sign-in.js";
import { recent, refreshRecentTasks } from "./state/recent-tasks.js";

/** @import { View } from "./lib/dom.js" */

/** @typedef {{id: string, create: () => View<unknown>}} Section */

const app = h("div.app");
const renderSections = listRenderer(app, (/** @type {Section} */ { create }) => create());
let pageController = new AbortController();

/**
 * @param {string} id
 * @param {(signal: AbortSignal) => View<unknown>} createPage The signal aborts when the next page
 *   is created.
 * @returns {Section}
 */
function page(id, createPage) {
  const create = () => {
    pageController.abort();
    pageController = new AbortController();
    return createPage(pageController.signal);
  };
  return { id, create };
}

function currentPage() {
  const { page: name, conversation, task } = currentRoute();
  const id = conversation ?? task;
  if (id)
    return page(`conversation ${id}`, (signal) => conversationPage({ conversation, task }, signal));
  return name === "nodes" ? page(name, nodesPage) : page("new", newConversationPage);
}

function onRouteChange() {
  const { token } = currentRoute();
  if (token) {
    setToken(token);
    updateRoute({ token: "" });
  }
  scheduleRender();
}

setRenderer(() => {
  const waiting = recent.tasks.filter(({ reason }) => reason === "for an answer").length;
  document.title = waiting ? `(${waiting}) Callboard` : "Callboard";
  if (connection.state === "unauthorized") renderSections([page("sign in", signInPage)]);
  else renderSections([{ id: "sidebar", create: sidebar }, currentPage()]);
});
document.body.append(app, toasts);
addEventListener("hashchange", onRouteChange);
addEventListener("resize", scheduleRender);
setInterval(scheduleRender, 500); // Updates the elapsed time of running calls.
onRouteChange();
poll(refreshRecentTasks, 2000);
