// The details of the selected call: its full input, result, error and traceback.

import { get, path } from "../api/client.js";
import { taskControls } from "../components/task-controls.js";
import { setStatusIcon, statusIcon } from "../components/widgets.js";
import { h, setChildren, setText } from "../lib/dom.js";
import { formatCount, toText } from "../lib/format.js";
import { getOwn } from "../lib/json.js";
import { updateRoute } from "../lib/router.js";
import { callName, FLOW_KINDS } from "../state/call-tree.js";

/** @import { FullCall } from "../api/types.js" */
/** @import { Call } from "../state/call-tree.js" */
/** @import { Run } from "../state/run.js" */

const MAX_CHARACTERS = 100_000;

/**
 * @param {Run} run
 * @param {Call} call
 */
export function callDetails(run, call) {
  const icon = statusIcon();
  const metadata = h("p.muted");
  const body = h("div");
  const controls = taskControls(run);
  const close = h("button.borderless", { onclick: () => updateRoute({ call: "" }) }, "Close");
  const header = h("header", {}, icon, h("h2", {}, callName(call)), controls.el, close);
  const content = h("div.scroll", {}, metadata, body);
  /**
   * The value of `call.ended` at the last request. The details are reloaded when it changes.
   * @type {number | null | undefined}
   */
  let loadedEndTime;

  async function load() {
    const { ended } = call;
    loadedEndTime = ended;
    const sections = await loadSections(call).catch((error) =>
      section("Not available", error.message),
    );
    if (ended === loadedEndTime) setChildren(body, sections);
  }

  function update() {
    const { status } = call;
    const parts = [call.kind, status, call.node, run.formatElapsed(call), call.id];
    setStatusIcon(icon, status);
    setText(metadata, parts.filter(Boolean).join(" · "));
    controls.update(call);
    if (loadedEndTime !== call.ended) load();
  }

  return { el: h("section.call-details", { "aria-label": "Call" }, header, content), update };
}

/** @param {Call} call */
async function loadSections({ id, kind }) {
  /** @type {FullCall} */
  const { input, value, error, traceback } = await get(path`/tasks/${id}/call`);
  return [
    section("Input", input),
    section("Result", FLOW_KINDS.has(kind) ? getOwn(value, "answer") : value),
    section("Error", error),
    section("Traceback", traceback),
  ];
}

/**
 * @param {string} title
 * @param {unknown} value
 */
function section(title, value) {
  const text = toText(value, 2);
  const omitted = text.length - MAX_CHARACTERS;
  const note = omitted > 0 && h("p.muted", {}, `And ${formatCount(omitted, "more character")}.`);
  return text && [h("h3", {}, title), h("pre", {}, text.slice(0, MAX_CHARACTERS)), note];
}
