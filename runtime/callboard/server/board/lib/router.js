// Stores the current page and selection in the URL fragment, so that a reload or a link restores
// them. The access token also arrives in the fragment, which a browser never sends to the server.

import { scheduleRender } from "./scheduler.js";

/**
 * @typedef {Partial<Record<"page" | "conversation" | "task" | "run" | "call" | "tab" | "token",
 *   string>>} Route
 */

/** @returns {Route} */
export function currentRoute() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

/** @param {Route} route */
export function routeHref(route) {
  return `#${new URLSearchParams(Object.entries(route).filter(([, value]) => value))}`;
}

/**
 * Changes parameters of the current route without adding a history entry.
 * @param {Route} changes An empty string removes the parameter.
 */
export function updateRoute(changes) {
  history.replaceState(null, "", routeHref({ ...currentRoute(), ...changes }));
  scheduleRender();
}
