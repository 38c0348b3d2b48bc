// The page that asks for the access token.

import { setToken } from "../api/client.js";
import { field } from "../components/widgets.js";
import { h } from "../lib/dom.js";
import { scheduleRender } from "../lib/scheduler.js";
import { refreshRecentTasks } from "../state/recent-tasks.js";

export function signInPage() {
  const input = h("input", { type: "password", required: true, autocomplete: "off" });

  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    setToken(input.value.trim().replace(/^.*token=/, ""));
    refreshRecentTasks().then(scheduleRender, () => {
      input.setCustomValidity(
        "The server rejected this token. Paste the latest link that it printed.",
      );
      input.reportValidity();
      input.setCustomValidity("");
    });
  }

  const command = h("code", {}, "callboard serve");
  const el = h(
    "form.card.sign-in",
    { onsubmit },
    h("h1", {}, "Callboard"),
    h("p.muted", {}, "Open the link that ", command, " printed, or paste it here."),
    field("Link or token", input),
    h("button.primary", {}, "Sign in"),
  );
  return { el };
}
