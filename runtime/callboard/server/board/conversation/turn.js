// One turn of a conversation: the user's message, then the replies, calls, questions and status.

import { get, path } from "../api/client.js";
import { renderMarkdown } from "../components/markdown.js";
import { taskControls } from "../components/task-controls.js";
import { setStatusIcon, showErrorToast, statusIcon } from "../components/widgets.js";
import { h, listRenderer, memoizedRenderer, setText } from "../lib/dom.js";
import { formatCount, oneLine, toText } from "../lib/format.js";
import { getOwn } from "../lib/json.js";
import { updateRoute } from "../lib/router.js";
import { scheduleRender } from "../lib/scheduler.js";
import { callName, callSummary } from "../state/call-tree.js";
import { formatActionMessage, surfaceView } from "../surfaces/view.js";
import { questionCard } from "./question-card.js";

/** @import { FullCall, PublishedEvent, QuestionEvent, TaskSummary } from "../api/types.js" */
/** @import { Call } from "../state/call-tree.js" */
/** @import { Run } from "../state/run.js" */
/** @import { SurfaceProps } from "../surfaces/view.js" */

/** @typedef {{id: string, run: Run, summary?: TaskSummary, surfaces: SurfaceProps[]}} TurnProps */

const INITIAL_CALL_LIMIT = 40;
const MAX_QUESTIONS = 10;
const MAX_PUBLISHED_EVENTS = 5;
const MAX_WARNINGS = 5;

/** @param {TurnProps} props */
export function turnView({ run }) {
  const userMessage = h("div.user-message");
  const earlierButton = h("button.borderless.show-earlier", { onclick: showEarlier });
  const callList = h("div.turn-calls");
  const eventList = h("div");
  const answer = h("div.markdown.answer");
  const surfaceList = h("div.surfaces");
  const warningList = h("div");
  const questionList = h("div");
  const error = h("p.error");
  const footer = turnFooter(run);
  const el = h(
    "article.turn",
    {},
    userMessage,
    earlierButton,
    callList,
    eventList,
    answer,
    surfaceList,
    warningList,
    questionList,
    error,
    footer.el,
  );

  /** @type {(calls: Call[]) => void} */
  const renderCalls = listRenderer(callList, (call) =>
    call.kind === "model" ? modelReply(call) : callRow(run, call),
  );
  const renderEvents = listRenderer(eventList, publishedEvent);
  const renderAnswer = memoizedRenderer(answer, renderValue);
  const renderSurfaces = listRenderer(surfaceList, surfaceView);
  const renderWarnings = listRenderer(warningList, ({ id }) => ({ el: h("p.warning", {}, id) }));
  /** @type {(questions: {id: string, event: QuestionEvent}[]) => void} */
  const renderQuestions = listRenderer(questionList, ({ event }) => questionCard(run, event));
  let callLimit = INITIAL_CALL_LIMIT;
  /** @type {unknown} */
  let fullInput = null;

  function showEarlier() {
    callLimit += 5 * INITIAL_CALL_LIMIT;
    scheduleRender();
  }

  async function loadFullInput() {
    /** @type {FullCall} */
    const call = await get(path`/tasks/${run.id}/call`);
    fullInput = call.input;
  }

  /**
   * Returns the text of the user's message. If the event truncated it, the rest is fetched once.
   * @param {Call} root
   */
  function messageText({ input, target }) {
    if (typeof input === "string" && input.endsWith("…") && fullInput === null) {
      fullInput = input;
      loadFullInput().then(scheduleRender, showErrorToast);
    }
    const message = fullInput ?? input;
    return (
      formatActionMessage(message) ??
      toText(target === "workflow" ? getOwn(message, "task") : message, 2)
    );
  }

  /** @param {TurnProps} props */
  function update({ summary, surfaces }) {
    const { root } = run;
    const calls = root?.children ?? [];
    const questions = run.openQuestions();
    const questionIds = new Set(questions.map(({ task }) => task));
    setText(userMessage, root ? messageText(root) : (summary?.input ?? ""));
    setText(earlierButton, `Show more of ${formatCount(calls.length - callLimit, "earlier call")}`);
    earlierButton.hidden = calls.length <= callLimit;
    renderCalls(calls.slice(-callLimit).filter(({ id }) => !questionIds.has(id)));
    renderEvents(
      run.publishedEvents.map((event, id) => ({ id, event })).slice(-MAX_PUBLISHED_EVENTS),
    );
    const lastReply = calls.findLast(({ kind }) => kind === "model")?.value;
    renderAnswer(root?.status === "done" && root.value !== lastReply ? root.value : null);
    renderSurfaces(surfaces.filter((surface) => surface.run === run));
    renderWarnings([...run.warnings].slice(-MAX_WARNINGS).map((id) => ({ id })));
    renderQuestions(questions.slice(0, MAX_QUESTIONS).map((event) => ({ id: event.task, event })));
    setText(error, run.loadError || (root?.status === "failed" && root.error) || "");
    footer.update(questions.length);
  }

  return { el, update };
}

/**
 * Renders a string as Markdown, and any other value as JSON.
 * @param {unknown} value
 */
function renderValue(value) {
  if (typeof value === "string") return renderMarkdown(value, { links: true });
  return value != null && h("pre", {}, toText(value, 2));
}

/** @param {Call} call */
function modelReply(call) {
  const el = h("div.markdown");
  const render = memoizedRenderer(el, renderValue);
  return { el, update: () => render(call.value ?? call.streamedText) };
}

/**
 * @param {Run} run
 * @param {Call} call
 */
function callRow(run, call) {
  const icon = statusIcon();
  const name = h("span.name", { "data-kind": call.kind }, callName(call));
  const summary = h("span.summary");
  const time = h("span.time");
  const onclick = () => updateRoute({ run: run.id, call: call.id, tab: "" });

  function update() {
    const isAnswered = call.kind === "question" && call.status === "done";
    setStatusIcon(icon, call.status);
    setText(summary, callSummary(call));
    setText(time, isAnswered ? `→ ${formatAnswer(call.value)}` : run.formatElapsed(call));
  }

  return { el: h("button.row", { onclick }, icon, name, summary, time), update };
}

/** @param {unknown} value */
function formatAnswer(value) {
  const text = oneLine(value, 40);
  if (text === "true") return "yes";
  return text === "false" ? "no" : text;
}

/** @param {{id: number, event: PublishedEvent}} props */
function publishedEvent({ event }) {
  const summary = h("summary", {}, `${event.type}: ${oneLine(event.data, 80)}`);
  return { el: h("details.published-event", {}, summary, h("pre", {}, toText(event.data, 2))) };
}

/**
 * The last line of a turn: its status, duration, token usage, cost and controls.
 * @param {Run} run
 */
function turnFooter(run) {
  const icon = statusIcon();
  const label = h("span", { role: "status" });
  const onclick = () => updateRoute({ run: run.id, call: "", tab: "" });
  const statistics = h("button.borderless", { onclick });
  const controls = taskControls(run);
  const el = h("footer.turn-footer", {}, icon, label, statistics, controls.el);

  /** @param {number} questionCount */
  function update(questionCount) {
    const { root } = run;
    el.hidden = Boolean(run.loadError);
    if (!root) {
      setText(label, run.hasEnded || run.isStreaming ? "Loading…" : "Queued");
      return;
    }
    const usage = run.result?.usage;
    const tokens = usage ? usage.input_tokens + usage.output_tokens : 0;
    const cost = usage?.cost ?? 0;
    const parts = [
      formatCount(run.calls.size - 1, "call"),
      run.formatElapsed(root),
      tokens > 0 && formatCount(tokens, "token"),
      cost > 0 && `$${cost.toFixed(cost < 1 ? 4 : 2)}`,
    ];
    setStatusIcon(icon, root.status);
    setText(label, statusLabel(run, root, questionCount));
    setText(statistics, parts.filter(Boolean).join(" · "));
    controls.update(root);
  }

  return { el, update };
}

/**
 * @param {Run} run
 * @param {Call} root
 * @param {number} questionCount
 */
function statusLabel(run, root, questionCount) {
  const { status } = root;
  if (status === "pending") return run.result ? "Interrupted" : "Queued";
  if (root.paused) return "Stopped";
  if (status === "waiting" && questionCount)
    return `Waiting for ${formatCount(questionCount, "answer")}`;
  return status[0].toUpperCase() + status.slice(1);
}
