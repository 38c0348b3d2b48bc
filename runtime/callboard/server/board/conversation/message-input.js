// The form in which the user writes a message.

import { runAction } from "../components/widgets.js";
import { h } from "../lib/dom.js";
import { bindDraft, deleteDraft } from "../lib/drafts.js";

/**
 * @param {string} draftKey
 * @param {(message: string) => Promise<void>} send The text is cleared only after this succeeds.
 */
export function messageInput(draftKey, send) {
  const attributes = { "aria-label": "Message", placeholder: "Say what to do", rows: 1, onkeydown };
  const textarea = bindDraft(draftKey, h("textarea", attributes));
  const button = h("button.primary", {}, "Send");

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    button.click();
  }

  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    const message = textarea.value;
    if (!message.trim()) return;
    runAction(button, async () => {
      await send(message);
      if (textarea.value !== message) return; // The user has started to type the next message.
      textarea.value = "";
      deleteDraft(draftKey);
    });
  }

  requestAnimationFrame(() => textarea.focus({ preventScroll: true }));
  return h("form.message-input", { onsubmit }, textarea, button);
}
