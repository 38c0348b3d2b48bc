// The page that shows a conversation, or a single task that is not part of a conversation.

import { get, path, post } from "../api/client.js";
import { messageInput } from "../conversation/message-input.js";
import { turnView } from "../conversation/turn.js";
import { agentTab } from "../inspector/agent-tab.js";
import { inspector } from "../inspector/inspector.js";
import { h, listRenderer, setText } from "../lib/dom.js";
import { formatCount } from "../lib/format.js";
import { currentRoute, updateRoute } from "../lib/router.js";
import { scheduleRender } from "../lib/scheduler.js";
import { recent, refreshRecentTasks, taskTitle } from "../state/recent-tasks.js";
import { Run } from "../state/run.js";
import { collectSurfaces } from "../surfaces/view.js";

/** @import { TaskSummary } from "../api/types.js" */
/** @import { PluginEditor } from "../inspector/agent-tab.js" */

const TURNS_PER_PAGE = 20;
const MAX_STREAMS = 2;

/**
 * @param {{conversation?: string, task?: string}} ids One of the two must be set.
 * @param {AbortSignal} signal
 */
export function conversationPage({ conversation, task = "" }, signal) {
  const basePath = conversation ? path`/conversations/${conversation}` : path`/tasks/${task}`;
  /** @type {Map<string, TaskSummary>} */
  const summaries = new Map();
  const runs = new Map(task ? [[task, new Run(task)]] : []);
  let isLoaded = !conversation;
  let turnLimit = TURNS_PER_PAGE;
  let autoScroll = true;
  let lastScrollTop = 0;

  const title = h("h1");
  const modelName = h("span.muted");
  const turns = h("div");
  const loadError = h("p.error");
  const earlierButton = h("button.borderless.show-earlier", { hidden: true, onclick: showEarlier });
  const log = h("div.scroll", { onscroll }, h("div.column", {}, loadError, earlierButton, turns));
  const input = conversation && h("div.column", {}, messageInput(`message ${conversation}`, send));
  const main = h("main", {}, h("header.page-header", {}, title, modelName), log, input);
  /** @type {PluginEditor} */
  const pluginEditor = {
    preview: (change) => post("/resolve", { conversation, ...change }),
    apply: (change) => post(`${basePath}/plugins`, change),
  };
  const sidePanel = inspector(
    agentTab(() => get(`${basePath}/agent`), conversation ? pluginEditor : null),
  );
  const renderTurns = listRenderer(turns, turnView);

  /** Turns automatic scrolling off when the user scrolls up, and on again at the bottom. */
  function onscroll() {
    const isAtBottom = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
    autoScroll = isAtBottom || (autoScroll && log.scrollTop >= lastScrollTop);
    lastScrollTop = log.scrollTop;
  }

  function showEarlier() {
    turnLimit += TURNS_PER_PAGE;
    autoScroll = false;
    scheduleRender();
  }

  /** @param {unknown} message Text, or the action of a surface. */
  async function send(message) {
    await post(`${basePath}/messages`, { message });
    autoScroll = true;
    updateRoute({ run: "", call: "" });
    refreshRecentTasks().then(scheduleRender, scheduleRender);
  }

  /** @param {TaskSummary} summary */
  function applySummary(summary) {
    const run = runs.get(summary.id) ?? new Run(summary.id);
    run.applySummary(summary);
    runs.set(summary.id, run);
    summaries.set(summary.id, summary);
  }

  async function load() {
    /** @type {{tasks: TaskSummary[], model: string}} */
    const { tasks, model } = await get(basePath);
    tasks.forEach(applySummary);
    setText(modelName, model.replace(/^script:.*\//, "script:"));
    isLoaded = true;
  }

  /** @param {Run[]} group At most `MAX_STREAMS` of these runs stream at the same time. */
  function openStreams(group) {
    const available = MAX_STREAMS - group.filter((run) => run.isStreaming).length;
    const stale = group.filter((run) => run.isStale && !run.isStreaming);
    for (const run of stale.slice(0, Math.max(available, 0))) run.stream(signal);
  }

  function update() {
    /** @param {TaskSummary} each */
    const isOnPage = (each) =>
      each.id === task || (conversation && each.conversation === conversation);
    if (isLoaded) recent.tasks.filter(isOnPage).forEach(applySummary);
    const visible = [...runs.values()].slice(-turnLimit);
    // Unfinished runs keep their streams open, so finished runs need a separate limit.
    openStreams(visible.filter((run) => !run.hasEnded));
    openStreams(visible.filter((run) => run.hasEnded).reverse());

    const [first] = summaries.values();
    setText(title, first ? taskTitle(first) : (conversation ?? task));
    setText(earlierButton, `Show ${formatCount(runs.size - visible.length, "earlier message")}`);
    earlierButton.hidden = runs.size === visible.length;
    const surfaces = collectSurfaces(visible, basePath, conversation ? send : null);
    renderTurns(
      visible.map((run) => ({ id: run.id, run, summary: summaries.get(run.id), surfaces })),
    );
    if (autoScroll) log.scrollTop = log.scrollHeight;
    const selected = visible.find(({ id }) => id === currentRoute().run);
    const active = visible.find((run) => run.root && !run.root.ended && !run.result);
    sidePanel.update(selected ?? active ?? visible.at(-1));
  }

  if (conversation) load().then(scheduleRender, (error) => setText(loadError, error.message));
  return { el: h("div.split", {}, main, sidePanel.el), update };
}
