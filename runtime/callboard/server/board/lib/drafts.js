// Saves unsent input in session storage, so that it survives a page reload.

/** @typedef {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} FormControl */

/**
 * @template T
 * @param {string} key
 * @param {T} fallback
 * @returns {T}
 */
export function loadDraft(key, fallback) {
  return JSON.parse(sessionStorage.getItem(key) ?? "null") ?? fallback;
}

/**
 * @param {string} key
 * @param {unknown} value
 */
export function saveDraft(key, value) {
  sessionStorage.setItem(key, JSON.stringify(value));
}

/** @param {string} key */
export function deleteDraft(key) {
  sessionStorage.removeItem(key);
}

/**
 * Restores the value of a form control from the draft `key`, and saves it on every change.
 * @template {FormControl} Control
 * @param {string} key
 * @param {Control} control
 */
export function bindDraft(key, control) {
  if (control instanceof HTMLInputElement && control.type === "checkbox") {
    control.checked = loadDraft(key, control.checked);
    control.addEventListener("input", () => saveDraft(key, control.checked));
  } else {
    control.value = loadDraft(key, control.value);
    control.addEventListener("input", () => saveDraft(key, control.value));
  }
  return control;
}
