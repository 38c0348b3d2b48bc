// The most recent top-level tasks of all clients.

import { get } from "../api/client.js";
import { oneLine } from "../lib/format.js";

/** @import { TaskSummary } from "../api/types.js" */

const MAX_TASKS = 500;

/** @type {{tasks: TaskSummary[]}} */
export const recent = { tasks: [] };

export async function refreshRecentTasks() {
  /** @type {{tasks: TaskSummary[]}} */
  const { tasks } = await get(`/tasks?last=${MAX_TASKS}`);
  recent.tasks = tasks;
}

/** @param {TaskSummary} task */
export function taskTitle({ input, target }) {
  return target === "workflow" || !input.trim() ? target : oneLine(input, 100);
}
