// Small shared components: error toasts, action buttons, status icons and form fields.

import { h, setAttribute } from "../lib/dom.js";
import { scheduleRender } from "../lib/scheduler.js";

/** @import { Status } from "../api/types.js" */
/** @import { Attributes } from "../lib/dom.js" */

export const toasts = h("div.toasts", { role: "alert" });

/** @param {Error} error */
export function showErrorToast(error) {
  const dismiss = h("button.borderless", { onclick: () => toasts.replaceChildren() }, "Dismiss");
  toasts.replaceChildren(h("div.toast", {}, h("span", {}, error.message), dismiss));
}

/**
 * Runs `action` with `button` disabled. Shows a toast if the action fails.
 * @param {HTMLButtonElement} button
 * @param {() => Promise<unknown>} action
 */
export async function runAction(button, action) {
  button.disabled = true;
  toasts.replaceChildren();
  await action().catch(showErrorToast);
  button.disabled = false;
  scheduleRender();
}

/**
 * A button that passes `action` to `runAction` when it is clicked.
 * @param {string} label
 * @param {() => Promise<unknown>} action
 * @param {Attributes} [attributes]
 */
export function actionButton(label, action, attributes) {
  const button = h("button", { type: "button", ...attributes }, label);
  button.onclick = () => runAction(button, action);
  return button;
}

/** An icon that shows a status by both shape and colour. Set the status with `setStatusIcon`. */
export function statusIcon() {
  const icon = h("span.status-icon", { role: "img" });
  setStatusIcon(icon, "pending");
  return icon;
}

/**
 * @param {Element} icon
 * @param {Status | "skipped"} status
 */
export function setStatusIcon(icon, status) {
  for (const name of ["data-status", "aria-label", "title"]) setAttribute(icon, name, status);
}

/** @param {string[]} values */
export function selectOptions(values) {
  return values.map((value) => h("option", { value }, value));
}

/**
 * @param {string} label
 * @param {Element} control
 */
export function field(label, control) {
  return h("label.field", {}, h("span", {}, label), control);
}
