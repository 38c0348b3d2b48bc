// Shows surfaces in a conversation, and sends their actions (button clicks) to the agent.
// A surface is a user interface that an agent describes in the A2UI format.

import { h, setText } from "../lib/dom.js";
import { deleteDraft, loadDraft, saveDraft } from "../lib/drafts.js";
import { toText } from "../lib/format.js";
import { getOwn } from "../lib/json.js";
import { scheduleRender } from "../lib/scheduler.js";
import { childRenderer } from "./renderer.js";
import { Surface } from "./state.js";

/** @import { SurfaceEvent } from "../api/types.js" */
/** @import { Run } from "../state/run.js" */
/** @import { ActionMessage, Button } from "./types.js" */

/** @typedef {(message: ActionMessage) => Promise<void>} Sender */

/**
 * @typedef {object} SurfaceProps
 * @property {string} id
 * @property {string} draftKey
 * @property {SurfaceEvent[]} events The surface's events, oldest first.
 * @property {Run} run The run that changed the surface last. The surface is shown in its turn.
 * @property {() => Sender | null} findSender
 */

const SUPPORTED_FORMAT = 1;

/**
 * The actions that wait until the agent is ready, by draft key. They are stored outside the view,
 * because the view is created again when its surface moves to a later turn.
 * @type {Map<string, ActionMessage>}
 */
const pendingActions = new Map();

/**
 * Returns the surfaces that the runs have created and not deleted.
 * @param {Run[]} runs
 * @param {string} pageKey Identifies the conversation or task in draft keys.
 * @param {Sender | null} sendMessage Sends a message to the conversation, if there is one.
 */
export function collectSurfaces(runs, pageKey, sendMessage) {
  /** @type {Map<string, SurfaceProps>} */
  const surfaces = new Map();
  for (const run of runs) {
    for (const event of run.surfaceEvents) {
      const { id } = event.data;
      const events = surfaces.get(id)?.events ?? [];
      events.push(event);
      const findSender = () => chooseSender(id, runs, sendMessage);
      surfaces.set(id, { id, draftKey: `surface ${pageKey} ${id}`, events, run, findSender });
    }
  }
  return [...surfaces.values()].filter(({ events }) => events.at(-1)?.data.surface);
}

/**
 * Chooses where an action goes: to a call that waits for it, or else to the conversation.
 * Returns null while the agent is running. The agent may be about to wait for the action, and a
 * message to the conversation would then be queued behind that call forever.
 * @param {string} surfaceId
 * @param {Run[]} runs
 * @param {Sender | null} sendMessage
 * @returns {Sender | null}
 */
function chooseSender(surfaceId, runs, sendMessage) {
  for (const run of runs) {
    const question = run.openQuestions().find(({ schema }) => schema["x-surface"] === surfaceId);
    if (question) {
      return (message) => run.sendCommand(question.task, "answer", { value: toText(message) });
    }
  }
  if (runs.some((run) => !run.root?.ended && !run.hasEnded)) return null;
  return sendMessage ?? rejectAction;
}

async function rejectAction() {
  throw new Error(
    "The action was not sent: no call is waiting for it, and the task has no conversation.",
  );
}

/** @param {SurfaceProps} props */
export function surfaceView({ id, draftKey }) {
  const body = h("div");
  const note = h("small.muted", { role: "status" });
  const surface = new Surface(id, draftKey, render);
  const renderRoot = childRenderer(body, surface, onClick, "");
  const actionKey = `${draftKey} click`;
  /** @type {{event?: SurfaceEvent, eventCount?: number}} */
  let rendered = {};
  let isSending = false;

  function render() {
    surface.inputs.clear();
    renderRoot(["root"]);
  }

  /**
   * @param {Button} button
   * @param {string} scope
   */
  function onClick({ id: buttonId, action }, scope) {
    if ("functionCall" in action) {
      const url = getOwn(surface.evaluate(action.functionCall, scope), "url");
      setText(note, url ? `This points to ${url}` : "");
    } else if (!isSending) {
      const message = surface.actionMessage(buttonId, action.event, scope);
      pendingActions.set(draftKey, message);
      if (!message.obscured) saveDraft(actionKey, message);
      scheduleRender();
    }
  }

  /**
   * @param {ActionMessage} message
   * @param {Sender} send
   */
  async function sendAction(message, send) {
    pendingActions.delete(draftKey);
    deleteDraft(actionKey);
    isSending = true;
    setText(note, "");
    await send(message).catch((error) => setText(note, error.message));
    isSending = false;
    scheduleRender();
  }

  /** @param {SurfaceProps} props */
  function update({ events, findSender }) {
    /** @type {ActionMessage | null} */
    const pending = pendingActions.get(draftKey) ?? loadDraft(actionKey, null);
    if (pending) {
      const send = findSender();
      if (send) sendAction(pending, send);
      else setText(note, `“${pending.action.name}” is sent once the agent is ready for it.`);
    }
    const event = events.at(-1);
    const latest = event?.data.surface;
    if (!latest || (rendered.event === event && rendered.eventCount === events.length)) return;
    rendered = { event, eventCount: events.length };
    if (latest.format > SUPPORTED_FORMAT) {
      setText(note, "This surface was made by a newer version of Callboard. Upgrade to see it.");
      return;
    }
    surface.load(latest, events);
    render();
  }

  return { el: h("section.surface", { "aria-label": `Surface ${id}` }, body, note), update };
}

/**
 * Formats an action message as readable text, with passwords masked. Returns null for any other
 * message.
 * @param {unknown} message
 */
export function formatActionMessage(message) {
  if (!getOwn(getOwn(message, "action"), "surfaceId")) return null;
  const { action, values, obscured } = /** @type {ActionMessage} */ (message);
  const secrets = [obscured ?? []].flat().map((name) => getOwn(values, name));
  const inputs = Object.entries(values ?? {}).map(([path, value]) => [
    path.replace(/^\//, ""),
    value,
  ]);
  const lines = Object.entries({ ...Object.fromEntries(inputs), ...action.context })
    .map(([name, value]) => [name, value && secrets.includes(value) ? "••••" : formatValue(value)])
    .filter(([, text]) => text)
    .map((pair) => pair.join(": "));
  return [`${action.surfaceId} → ${action.name}`, ...lines].join("\n");
}

/** @param {unknown} value */
function formatValue(value) {
  return Array.isArray(value) ? value.map((item) => toText(item)).join(", ") : toText(value);
}
