// The Stop, Resume and Cancel buttons of a call. A button is shown only if it would have an effect.

import { h, memoizedRenderer } from "../lib/dom.js";
import { FLOW_KINDS } from "../state/call-tree.js";
import { actionButton } from "./widgets.js";

/** @import { Call } from "../state/call-tree.js" */
/** @import { Run } from "../state/run.js" */

/** @param {Run} run */
export function taskControls(run) {
  const el = h("span.controls");

  /** @type {(id: string, ...isShown: boolean[]) => void} */
  const render = memoizedRenderer(el, (id, stop, resume, retry, cancel) => [
    stop &&
      actionButton("Stop", () => run.sendCommand(id, "stop"), {
        title: "Pause: nothing new starts until it is resumed",
      }),
    resume &&
      actionButton("Resume", () => run.sendCommand(id, "resume"), {
        class: "primary",
        title: "Finished calls are not repeated",
      }),
    retry &&
      actionButton("Repeat lost calls", () => run.sendCommand(id, "resume", { retry_lost: true }), {
        title: "They may already have taken effect",
      }),
    cancel &&
      actionButton("Cancel", () => run.sendCommand(id, "cancel"), {
        class: "danger",
        title: "End it and all below it, for good",
      }),
  ]);

  /** @param {Call} call */
  function update(call) {
    const { status } = call;
    const isUnfinished = ["pending", "running", "waiting"].includes(status);
    const isFlow = FLOW_KINDS.has(call.kind);
    const isIdleRoot = call === run.root && Boolean(run.result);
    const canResume = isUnfinished ? call.paused || isIdleRoot : isIdleRoot && status === "failed";
    const canStop = isUnfinished && isFlow && !canResume && !run.result;
    const canRetry = isIdleRoot && Boolean(run.result?.uncertain);
    const canCancel = isUnfinished && (isFlow || call.kind === "tool" || call.kind === "question");
    render(call.id, canStop, canResume, canRetry, canCancel);
  }

  return { el, update };
}
