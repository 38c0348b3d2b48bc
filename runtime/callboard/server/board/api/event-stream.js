// Reads a task's server-sent events. It uses fetch, because EventSource cannot send a token.

import { sleep, waitUntilVisible } from "../lib/scheduler.js";
import { HttpError, path, request } from "./client.js";

/** @import { TaskEvent } from "./types.js" */

const RETRY_DELAY_MS = 1000;

/**
 * Calls `onEvent` for each event after `cursor.id`, until the result arrives or `signal` aborts.
 * Reconnects after a network error. Disconnects while the tab is hidden, because a browser allows
 * only six connections to a host.
 * @param {string} task
 * @param {{id: string}} cursor Updated with the id of each event.
 * @param {(event: TaskEvent) => void} onEvent
 * @param {AbortSignal} signal
 */
export async function streamEvents(task, cursor, onEvent, signal) {
  while (!signal.aborted) {
    await waitUntilVisible();
    const attempt = new AbortController();
    const either = AbortSignal.any([signal, attempt.signal]);
    document.addEventListener("visibilitychange", () => attempt.abort(), { signal: either });
    try {
      const headers = { "Last-Event-ID": cursor.id };
      const response = await request(path`/tasks/${task}/events`, { headers, signal: either });
      for await (const [id, event] of parseEvents(response)) {
        cursor.id = id;
        onEvent(event);
        if (event.type === "result") return;
      }
    } catch (error) {
      if (error instanceof HttpError && error.status !== 401) throw error;
    } finally {
      attempt.abort();
    }
    await sleep(RETRY_DELAY_MS);
  }
}

/**
 * @param {Response} response
 * @returns {AsyncGenerator<[id: string, event: TaskEvent]>}
 */
async function* parseEvents({ body }) {
  if (!body) return;
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let id = "";
  let partialLine = "";
  while (true) {
    const chunk = await reader.read();
    if (chunk.done) return;
    const lines = chunk.value.split("\n");
    lines[0] = partialLine + lines[0];
    partialLine = lines.pop() ?? "";
    for (const line of lines) {
      if (line.startsWith("id: ")) id = line.slice(4);
      else if (line.startsWith("data: ")) yield [id, JSON.parse(line.slice(6))];
    }
    // Reading buffered chunks never yields to the event loop, which would block user input.
    if (lines.length > 100) await sleep(0);
  }
}
