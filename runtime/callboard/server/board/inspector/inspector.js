// The panel beside a conversation. Its tabs show the calls of one run, and the agent.

import { h, listRenderer, setAttribute } from "../lib/dom.js";
import { currentRoute, updateRoute } from "../lib/router.js";
import { callDetails } from "./call-details.js";
import { callsTab } from "./calls-tab.js";
import { timelineTab } from "./timeline-tab.js";
import { workflowTab } from "./workflow-tab.js";

/** @import { View } from "../lib/dom.js" */
/** @import { Run } from "../state/run.js" */

/** @typedef {{id: string, create: () => View<unknown>}} Panel */

/** @param {View<unknown>} agentView The content of the Agent tab. */
export function inspector(agentView) {
  const tabList = h("div.tabs", { role: "tablist" });
  const tabPanel = h("div.tab-panel", { role: "tabpanel" });
  const details = h("div");
  const el = h("aside.inspector", { "aria-label": "Inspector" }, tabList, tabPanel, details);
  const renderTabs = listRenderer(tabList, tabButton);
  /** @param {Panel} panel */
  const createPanel = ({ create }) => create();
  const renderTabPanel = listRenderer(tabPanel, createPanel);
  const renderDetails = listRenderer(details, createPanel);

  /** @param {Run} [run] */
  function update(run) {
    const route = currentRoute();
    const agent = { name: "Agent", id: "Agent", create: () => agentView };
    const tabs = [...(run ? runTabs(run) : []), agent];
    const selected = tabs.find(({ name }) => name === route.tab) ?? tabs[0];
    const call = selected !== agent && run?.calls.get(route.call ?? "");
    renderTabs(tabs.map((tab) => ({ id: tab.name, isSelected: tab === selected })));
    renderDetails(run && call ? [{ id: call.id, create: () => callDetails(run, call) }] : []);
    renderTabPanel([selected]);
  }

  return { el, update };
}

/**
 * @param {Run} run
 * @returns {(Panel & {name: string})[]}
 */
function runTabs(run) {
  return Object.entries({ Calls: callsTab, Workflow: workflowTab, Timeline: timelineTab })
    .filter(([name]) => name !== "Workflow" || run.workflows.length > 0)
    .map(([name, createTab]) => ({ name, id: `${name} ${run.id}`, create: () => createTab(run) }));
}

/**
 * @param {{id: string, isSelected: boolean}} tab
 * @returns {View<typeof tab>}
 */
function tabButton(tab) {
  const el = h("button", { role: "tab", onclick: () => updateRoute({ tab: tab.id }) }, tab.id);
  return { el, update: ({ isSelected }) => setAttribute(el, "aria-selected", String(isSelected)) };
}
