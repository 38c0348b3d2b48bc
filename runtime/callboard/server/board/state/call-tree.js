// Builds the tree of a task's calls from its events. This module does no I/O and uses no DOM.

import { formatDuration, oneLine } from "../lib/format.js";
import { getOwn } from "../lib/json.js";

/** @import * as api from "../api/types.js" */

/**
 * @typedef {object} Call
 * @property {string} id
 * @property {Call | undefined} parent
 * @property {Call[]} children
 * @property {number} depth
 * @property {string} kind
 * @property {string} target
 * @property {string} [label]
 * @property {unknown} input
 * @property {string} [inputSummary] A cache for `callSummary`.
 * @property {string} node
 * @property {number} started
 * @property {number | null} ended
 * @property {api.Status} [status] The last status that an event reported. To display a status, use
 *   `CallTree.statusOf`.
 * @property {string} [reason] Why the call is waiting.
 * @property {boolean} [paused]
 * @property {string} streamedText
 * @property {unknown} [value]
 * @property {string} [error]
 */

export const FLOW_KINDS = new Set(["agent", "subagent", "flow"]);
/** The kinds of calls that run inside their parent, on the parent's node. */
const INLINE_KINDS = new Set(["model", "step"]);

export class CallTree {
  /**
   * All calls in the order of their creation, so a parent comes before its children.
   * @type {Map<string, Call>}
   */
  calls = new Map();
  /** @type {Call | null} */
  root = null;
  /**
   * The `result` event, if it is the latest event.
   * @type {api.ResultEvent | null}
   */
  result = null;
  /** @type {Set<string>} */
  warnings = new Set();
  /** @type {api.PublishedEvent[]} */
  publishedEvents = [];
  /** @type {api.SurfaceEvent[]} */
  surfaceEvents = [];
  /** @type {Call[]} */
  workflows = [];
  /** Increases with every event. */
  version = 0;
  /** @type {Map<string, api.QuestionEvent>} */
  #unanswered = new Map();
  /** @type {Map<Call, api.Status> | null} */
  #statuses = null;

  /** @param {api.TaskEvent} event */
  apply(event) {
    this.version++;
    this.#statuses = null;
    this.result = event.type === "result" ? event : null;
    const call = this.calls.get(event.task);
    if (event.type === "started" || event.type === "call") this.#addCall(event);
    else if (event.type === "warning") this.warnings.add(event.text);
    else if (event.type === "view" || event.type === "event") this.publishedEvents.push(event);
    else if (event.type === "surface") this.surfaceEvents.push(event);
    else if (event.type === "question") this.#unanswered.set(event.task, event);
    else if (event.type === "status" && call) applyStatusEvent(call, event);
    else if (event.type === "text" && call && !call.ended) {
      call.streamedText = event.text === null ? "" : call.streamedText + event.text;
    } else if (event.type === "finished" && call) {
      call.status = event.status;
      call.error = event.error;
      call.ended = event.time;
      call.value = event.answer ?? event.value;
      call.streamedText = "";
      this.#unanswered.delete(call.id);
    }
  }

  /** @param {api.CallEvent} event */
  #addCall({ task: id, parent: parentId = "", kind, target, label, input, time }) {
    const parent = this.calls.get(parentId);
    /** @type {Call} */
    const call = {
      id,
      parent,
      children: [],
      depth: parent ? parent.depth + 1 : 0,
      kind,
      target,
      label,
      input,
      node: parent && INLINE_KINDS.has(kind) ? parent.node : "",
      started: time,
      ended: null,
      streamedText: "",
    };
    this.calls.set(id, call);
    parent?.children.push(call);
    this.root ??= call;
    if (kind === "flow" && target === "workflow") this.workflows.push(call);
  }

  /** Returns the questions that can still be answered. */
  openQuestions() {
    return [...this.#unanswered.values()].filter(({ task }) => {
      const call = this.calls.get(task);
      return call && this.statusOf(call) !== "cancelled";
    });
  }

  /** @param {Call} call */
  statusOf(call) {
    this.#statuses ??= inferStatuses(this, this.#unanswered);
    return this.#statuses.get(call) ?? call.status ?? "pending";
  }

  /**
   * Returns the time at which a call ended, the current time if it is running, and otherwise null.
   * @param {Call} call
   */
  endTimeOf(call) {
    return call.ended ?? (this.statusOf(call) === "running" ? Date.now() / 1000 : null);
  }

  /** @param {Call} call */
  formatElapsed(call) {
    const end = this.endTimeOf(call);
    return end === null ? "" : formatDuration(end - call.started);
  }
}

/**
 * Infers the status of each unfinished call, because events do not report every change of status.
 * All of the board's status rules are in this function.
 * @param {CallTree} tree
 * @param {Map<string, unknown>} unanswered The unanswered questions, by id.
 */
function inferStatuses({ calls, root, result }, unanswered) {
  // A call is abandoned if an ancestor has ended. A failed ancestor does not count: it can resume.
  const abandoned = new Set();
  for (const call of calls.values()) {
    const { parent } = call;
    if (abandoned.has(parent) || (parent?.ended && parent.status !== "failed")) abandoned.add(call);
  }

  // A call is blocked if it is or contains an open question, and has no other work in progress.
  const hasQuestion = new Set();
  const blocked = new Set();
  for (const call of [...calls.values()].reverse()) {
    if (hasQuestion.has(call) || (unanswered.has(call.id) && !abandoned.has(call))) {
      hasQuestion.add(call.parent);
      if (call.children.every((child) => child.ended || blocked.has(child))) blocked.add(call);
    }
  }

  /** @type {(call: Call) => api.Status} */
  const infer = (call) => {
    if (abandoned.has(call)) return "cancelled";
    if (call === root && result) return result.status;
    if (!call.status && call.kind === "question") return "waiting";
    const status = call.status ?? (INLINE_KINDS.has(call.kind) ? "running" : "pending");
    if (status !== "running" && status !== "pending") return status;
    if (blocked.has(call)) return "waiting";
    return result ? "pending" : status;
  };
  const unfinished = [...calls.values()].filter((call) => !call.ended);
  return new Map(unfinished.map((call) => [call, infer(call)]));
}

/**
 * @param {Call} call
 * @param {api.StatusEvent} event
 */
function applyStatusEvent(call, { status, node, reason, time }) {
  call.status = status;
  call.reason = reason;
  call.node = node ?? call.node;
  call.ended = null;
  call.error = "";
  call.paused = status === "waiting" ? !reason : call.paused && status !== "pending";
  // The duration of a call does not include the time that it spent in a queue.
  if (node && !FLOW_KINDS.has(call.kind)) call.started = time;
}

/** @param {Call} call */
export function callName({ kind, label, target }) {
  if (kind === "model") return "model";
  return label ? `${label}: ${target}` : target;
}

/**
 * Returns one line that describes a call: its error, its reply or its input.
 * @param {Call} call
 */
export function callSummary(call) {
  if (call.error || call.reason) return oneLine(call.error || call.reason);
  if (call.kind === "model") return oneLine(call.value ?? call.streamedText.slice(-160));
  if (call.target === "workflow") return oneLine(getOwn(call.input, "task"));
  call.inputSummary ??= oneLine(call.kind === "question" ? getOwn(call.input, "text") : call.input);
  return call.inputSummary;
}
