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
 * @property {api.Status} status
 * @property {string} [reason] Why the call is not running.
 * @property {boolean} [paused]
 * @property {string} streamedText
 * @property {unknown} [value]
 * @property {string} [error]
 */

export const FLOW_KINDS = new Set(["agent", "subagent", "flow"]);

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

  /** @param {api.TaskEvent} event */
  apply(event) {
    this.version++;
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
      setStatus(call, event);
      call.error = event.error;
      call.ended = event.time;
      call.value = event.answer ?? event.value;
      call.streamedText = "";
      this.#unanswered.delete(call.id);
    }
  }

  /** @param {api.CallEvent} event */
  #addCall(event) {
    const { task: id, parent: parentId = "", kind, target, label, input, node = "", time } = event;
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
      node,
      status: event.status,
      reason: event.reason,
      paused: event.paused,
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
    const questions = [...this.#unanswered.values()];
    return questions.filter(({ task }) => this.calls.get(task)?.status === "waiting");
  }

  /**
   * Returns the time at which a call ended, the current time if it is running, and otherwise null.
   * @param {Call} call
   */
  endTimeOf(call) {
    return call.ended ?? (call.status === "running" ? Date.now() / 1000 : null);
  }

  /** @param {Call} call */
  formatElapsed(call) {
    const end = this.endTimeOf(call);
    return end === null ? "" : formatDuration(end - call.started);
  }
}

/**
 * @param {Call} call
 * @param {api.CallStatus} event
 */
function setStatus(call, { status, reason, paused }) {
  call.status = status;
  call.reason = reason;
  call.paused = paused;
}

/**
 * @param {Call} call
 * @param {api.StatusEvent} event
 */
function applyStatusEvent(call, event) {
  const { node, time } = event;
  setStatus(call, event);
  call.node = node ?? call.node;
  call.ended = null;
  call.error = "";
  // The duration of a call does not include the time that it spent in a queue.
  if (node && !FLOW_KINDS.has(call.kind)) call.started = time;
}

/** @param {Call} call */
export function callName({ kind, label, target }) {
  if (kind === "model") return "model";
  return label ? `${label}: ${target}` : target;
}

/**
 * Returns one line that describes a call: its error, why it waits, its reply or its input.
 * @param {Call} call
 */
export function callSummary(call) {
  if (call.error) return oneLine(call.error);
  if (call.reason && call.kind !== "question") return oneLine(call.reason);
  if (call.kind === "model") return oneLine(call.value ?? call.streamedText.slice(-160));
  if (call.target === "workflow") return oneLine(getOwn(call.input, "task"));
  call.inputSummary ??= oneLine(call.kind === "question" ? getOwn(call.input, "text") : call.input);
  return call.inputSummary;
}
