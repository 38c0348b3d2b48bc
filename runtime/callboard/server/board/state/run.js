// A run is a top-level task whose call tree is kept up to date from its event stream.

import { path, post } from "../api/client.js";
import { streamEvents } from "../api/event-stream.js";
import { errorMessage } from "../lib/format.js";
import { scheduleRender } from "../lib/scheduler.js";
import { CallTree } from "./call-tree.js";
import { refreshRecentTasks } from "./recent-tasks.js";

/** @import { TaskEvent, TaskSummary } from "../api/types.js" */

/** @typedef {"stop" | "cancel" | "resume" | "answer"} Command */

export class Run extends CallTree {
  /** True if the server may have events that have not been read. */
  isStale = true;
  isStreaming = false;
  hasEnded = false;
  /** Why the events could not be loaded. */
  loadError = "";
  #cursor = { id: "" };
  #lastSummary = "";

  /** @param {string} id */
  constructor(id) {
    super();
    this.id = id;
  }

  /**
   * Marks the run as stale if its entry in the task list has changed. The event stream closes when
   * a task ends or becomes idle, so only the list shows that another client has resumed it.
   * @param {TaskSummary} summary
   */
  applySummary({ status, reason, ended }) {
    const summary = `${status} ${reason} ${ended}`;
    this.isStale ||= summary !== this.#lastSummary;
    this.#lastSummary = summary;
    this.hasEnded = Boolean(ended);
  }

  /**
   * Applies new events until the stream closes.
   * @param {AbortSignal} signal
   */
  async stream(signal) {
    this.isStale = false;
    this.isStreaming = true;
    /** @param {TaskEvent} event */
    const onEvent = (event) => {
      this.apply(event);
      scheduleRender();
    };
    try {
      await streamEvents(this.id, this.#cursor, onEvent, signal);
      this.loadError = "";
    } catch (error) {
      this.loadError = errorMessage(error);
    }
    this.isStreaming = false;
    scheduleRender();
  }

  /**
   * @param {string} callId
   * @param {Command} command
   * @param {object} [body]
   */
  async sendCommand(callId, command, body) {
    await post(path`/tasks/${callId}/${command}`, body);
    this.isStale = true;
    await refreshRecentTasks();
  }
}
