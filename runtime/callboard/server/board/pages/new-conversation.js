// The page that starts a new conversation.

import { get, HttpError, path, post } from "../api/client.js";
import { field, selectOptions } from "../components/widgets.js";
import { messageInput } from "../conversation/message-input.js";
import { agentTab } from "../inspector/agent-tab.js";
import { inspector } from "../inspector/inspector.js";
import { h, setChildren } from "../lib/dom.js";
import { bindDraft, deleteDraft, loadDraft, saveDraft } from "../lib/drafts.js";
import { routeHref } from "../lib/router.js";

/** @import { Defaults, PluginChange, Resolution } from "../api/types.js" */

const PLUGIN_CHANGES_KEY = "new plugins";

export function newConversationPage() {
  const agent = h("select");
  const flow = h("select");
  const approval = h("select");
  const model = bindDraft("new model", h("input", { spellcheck: "false" }));
  const workspace = h("p.muted");
  /** @param {PluginChange} [change] */
  const agentOptions = (change) => ({ agent: agent.value, ...mergePluginChanges(change) });

  async function loadOptions() {
    /** @type {[Defaults, {agents: {ref: string}[]}]} */
    const [defaults, { agents }] = await Promise.all([get("/defaults"), get("/agents")]);
    const defaultAgent = await resolveAgent().catch(() => null);
    setChildren(agent, selectOptions(agents.map(({ ref }) => ref)));
    agent.value = defaultAgent?.agent ?? agent.value;
    setChildren(approval, selectOptions(defaults.policies));
    approval.value = defaults.approval;
    model.placeholder = defaults.model || "openai:NAME, anthropic:NAME or local";
    setChildren(workspace, "The agent works in ", h("code", {}, defaults.cwd));
    bindDraft("new agent", agent);
    bindDraft("new approval", approval);
  }

  async function loadAgent() {
    if (!agent.length) await loadOptions();
    const resolution = await resolveAgent(agentOptions()).catch((error) => {
      // The user cannot undo plugin changes that the server rejects, so they are discarded.
      if (error instanceof HttpError) deleteDraft(PLUGIN_CHANGES_KEY);
      throw error;
    });
    // The input of the workflow flow is a list of steps, so a message cannot start it.
    const flows = resolution.flows.filter((id) => id !== "workflow");
    const savedFlow = loadDraft("new flow", "");
    setChildren(flow, h("option", { value: "" }, "the agent's own"), selectOptions(flows));
    flow.value = flows.includes(savedFlow) ? savedFlow : "";
    return resolution;
  }

  /** @param {string} message */
  async function startConversation(message) {
    /** @type {{id: string}} */
    const { id } = await post("/conversations", {
      ...agentOptions(),
      model: model.value.trim(),
      flow: flow.value,
      approval: approval.value || null,
    });
    await post(path`/conversations/${id}/messages`, { message });
    deleteDraft(PLUGIN_CHANGES_KEY);
    location.hash = routeHref({ conversation: id });
  }

  const agentView = agentTab(loadAgent, {
    preview: (change) => resolveAgent(agentOptions(change)),
    apply: async (change) => saveDraft(PLUGIN_CHANGES_KEY, mergePluginChanges(change)),
  });
  flow.oninput = () => saveDraft("new flow", flow.value);
  agent.onchange = () => {
    deleteDraft(PLUGIN_CHANGES_KEY);
    agentView.reload();
  };
  const fields = [
    field("Agent", agent),
    field("Flow", flow),
    field("Model", model),
    field("Approval", approval),
  ];
  const form = h(
    "div.column.new-conversation",
    {},
    h("h1", {}, "New conversation"),
    workspace,
    messageInput("new message", startConversation),
    h("div.fields", {}, fields),
  );
  const sidePanel = inspector(agentView);
  const el = h("div.split", {}, h("main", {}, form), sidePanel.el);
  return { el, update: () => sidePanel.update() };
}

/**
 * @param {PluginChange & {agent?: string}} [options]
 * @returns {Promise<Resolution>}
 */
function resolveAgent(options) {
  return post("/resolve", options);
}

/**
 * Merges a change into the saved changes. It replaces an earlier change to the same plugin.
 * @param {PluginChange} change
 */
function mergePluginChanges({ add = [], remove = [] } = {}) {
  /** @type {Required<PluginChange>} */
  const saved = loadDraft(PLUGIN_CHANGES_KEY, { add: [], remove: [] });
  /** @param {string} ref */
  const idOf = (ref) => ref.slice(ref.lastIndexOf("/") + 1);
  return {
    add: [...saved.add.filter((ref) => !remove.includes(idOf(ref))), ...add],
    remove: [...saved.remove.filter((id) => !add.map(idOf).includes(id)), ...remove],
  };
}
