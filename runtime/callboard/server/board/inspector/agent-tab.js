// The Agent tab: the agent's plugins, capabilities and prompt. The user can add and remove plugins
// after a preview of the change.

import { get } from "../api/client.js";
import { actionButton } from "../components/widgets.js";
import { h, setChildren } from "../lib/dom.js";
import { errorMessage } from "../lib/format.js";

/** @import * as api from "../api/types.js" */
/** @import { Child } from "../lib/dom.js" */

/**
 * @typedef {object} PluginEditor
 * @property {(change: api.PluginChange) => Promise<api.Resolution>} preview Returns the agent as it
 *   would be after the change.
 * @property {(change: api.PluginChange) => Promise<unknown>} apply
 */

const CAPABILITIES = /** @type {const} */ ([
  "tools",
  "subagents",
  "flows",
  "skills",
  "hooks",
  "commands",
]);

/**
 * @param {() => Promise<api.Resolution>} loadAgent
 * @param {PluginEditor | null} editor Null if the plugins cannot be changed.
 */
export function agentTab(loadAgent, editor) {
  const el = h("div.scroll.agent");
  const preview = h("div");
  /** Counts the requests, so that the response to an outdated request can be ignored. */
  let latestRequest = 0;

  async function reload() {
    const request = ++latestRequest;
    try {
      /** @type {[api.Resolution, {plugins: api.InstalledPlugin[]}]} */
      const [agent, { plugins }] = await Promise.all([loadAgent(), get("/plugins")]);
      if (request === latestRequest) render(agent, plugins);
    } catch (error) {
      if (request !== latestRequest) return;
      setChildren(el, h("p.error", {}, errorMessage(error)), actionButton("Retry", reload));
    }
  }

  /**
   * A button that shows a preview of a change, and asks the user to confirm it.
   * @param {api.Resolution} agent
   * @param {"Add" | "Remove"} verb
   * @param {api.PluginInfo} plugin
   */
  function changeButton(agent, verb, plugin) {
    if (!editor) return null;
    const title = `${verb} ${plugin.id}`;
    const change = verb === "Add" ? { add: [pluginRef(plugin)] } : { remove: [plugin.id] };
    const apply = () => editor.apply(change).then(reload);
    const showPreview = async () => {
      const buttons = [h("button", { onclick: () => setChildren(preview) }, "Keep as it is")];
      let effects;
      try {
        effects = describeChange(agent, await editor.preview(change), change);
        buttons.unshift(actionButton("Apply", apply, { class: "primary" }));
      } catch (error) {
        effects = h("p.error", {}, errorMessage(error));
      }
      const content = [h("h3", {}, `${title}?`), effects, h("div.buttons", {}, buttons)];
      setChildren(preview, h("section.card.change-preview", { "aria-label": "Preview" }, content));
      buttons[0].focus();
    };
    return actionButton(verb, showPreview, { "aria-label": title });
  }

  /**
   * @param {api.Resolution} agent
   * @param {api.InstalledPlugin[]} installed
   */
  function render(agent, installed) {
    const removalReasons = new Map(agent.removed.map(({ id, because }) => [id, because]));
    const installedByRef = new Map(installed.map((plugin) => [pluginRef(plugin), plugin]));
    const used = agent.plugins.map((plugin) => {
      const button = plugin.id !== "core" && changeButton(agent, "Remove", plugin);
      const info = { ...installedByRef.get(pluginRef(plugin)), ...plugin };
      return pluginRow(info, describeSource(plugin.source), button);
    });
    const unused = installed
      .filter(({ id }) => !hasPlugin(agent, id) && (editor || removalReasons.has(id)))
      .map((plugin) => {
        const note =
          removalReasons.get(plugin.id) ?? (plugin.state === "trusted" ? "" : plugin.state);
        return pluginRow(plugin, note, changeButton(agent, "Add", plugin));
      });
    setChildren(
      el,
      h("h2", {}, agent.agent),
      agent.warnings.map(({ message }) => h("p.warning", {}, message)),
      setChildren(preview),
      section("Plugins", used),
      section("Not in use", unused),
      section("Brings", CAPABILITIES.map((kind) => nameList(kind, agent[kind])).filter(Boolean)),
      section("Prompt", agent.prompt.map(promptFragment)),
    );
  }

  function update() {
    if (latestRequest === 0) reload();
  }

  return { el, reload, update };
}

/** @param {api.PluginInfo} plugin */
function pluginRef({ marketplace, id }) {
  return `${marketplace}/${id}`;
}

/**
 * @param {api.Resolution} agent
 * @param {string} id
 */
function hasPlugin(agent, id) {
  return agent.plugins.some((plugin) => plugin.id === id);
}

/** @param {string} source Why a plugin is included, such as "required:workspace". */
function describeSource(source) {
  const [kind, name] = source.split(":");
  if (kind === "agent") return "listed by the agent";
  if (kind === "pack") return `in the pack ${name}`;
  return kind === "required" ? `required by ${name}` : source;
}

/**
 * @param {string} title
 * @param {Child[]} items
 */
function section(title, items) {
  return items.length > 0 && h("section", { "aria-label": title }, h("h3", {}, title), items);
}

/**
 * @param {api.PluginInfo} plugin
 * @param {string} note
 * @param {Child} button
 */
function pluginRow({ id, version, marketplace, description }, note, button) {
  const metadata = h("span.muted", {}, [version, marketplace, note].filter(Boolean).join(" · "));
  const text = h("div", {}, h("b", {}, id), " ", metadata, description && h("p", {}, description));
  return h("div.plugin", {}, text, button);
}

/**
 * @param {string} title
 * @param {string[]} names
 */
function nameList(title, names) {
  const chips = names.map((name) => h("code", {}, name));
  return (
    names.length > 0 && h("div.name-list", {}, h("span.muted", {}, title), h("div", {}, chips))
  );
}

/** @param {api.PromptFragment} fragment */
function promptFragment({ plugin, section, text }) {
  const caption = h("figcaption", {}, h("b", {}, plugin), " ", h("span.muted", {}, section));
  return h("figure.prompt-fragment", {}, caption, h("p", {}, text));
}

/**
 * Lists the other plugins and the capabilities that a change adds or removes.
 * @param {api.Resolution} before
 * @param {api.Resolution} after
 * @param {api.PluginChange} change
 */
function describeChange(before, after, { add = [], remove = [] }) {
  const reasons = new Map(after.removed.map(({ id, because }) => [id, because]));
  /** @type {(id: string, text: string) => Element} */
  const line = (id, text) => h("p", {}, h("b", {}, id), ` ${text}.`);
  const plugins = [
    ...before.plugins
      .filter(({ id }) => !hasPlugin(after, id) && !remove.includes(id))
      .map(({ id }) => line(id, `leaves too: ${reasons.get(id) ?? "nothing else needs it"}`)),
    ...after.plugins
      .filter((plugin) => !hasPlugin(before, plugin.id) && !add.includes(pluginRef(plugin)))
      .map(({ id, source }) => line(id, `comes too: ${describeSource(source)}`)),
  ];
  const capabilities = CAPABILITIES.map((kind) => {
    const removed = before[kind].filter((name) => !after[kind].includes(name));
    const added = after[kind].filter((name) => !before[kind].includes(name));
    return [nameList(`− ${kind}`, removed), nameList(`+ ${kind}`, added)];
  });
  return [plugins.length ? plugins : h("p", {}, "No other plugin is affected."), capabilities];
}
