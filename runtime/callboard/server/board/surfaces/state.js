// The state of one surface: the data that the agent sent, with the user's edits applied on top.
//
// Each edit records the time of the latest event when it was made. A later event that writes to the
// same path discards the edit. Loading the same events again therefore gives the same state.

import { post } from "../api/client.js";
import { loadDraft, saveDraft } from "../lib/drafts.js";
import { getOwn } from "../lib/json.js";
import { FUNCTIONS } from "./functions.js";
import {
  escapeKey,
  getAtPath,
  pathsOverlap,
  resolvePath,
  withValueAtPath,
} from "./json-pointer.js";

/** @import { SurfaceEvent } from "../api/types.js" */
/** @import { ActionMessage, Component, Dynamic, Input, SurfaceData } from "./types.js" */

/** @typedef {{value: unknown, secret: boolean, eventTime: number}} Edit */

/** The path under which the values of inputs without a data binding are stored. */
const UNBOUND_PREFIX = "/~unbound/";
/**
 * A single shared instance, so that memoized renderers see an unchanged argument.
 * @type {unknown[]}
 */
const NO_RECORDS = [];

export class Surface {
  /** @type {Map<string, Component>} */
  components = new Map();
  /**
   * The inputs that are currently rendered, by path.
   * @type {Map<string, {name: string, get: () => unknown, secret: boolean}>}
   */
  inputs = new Map();
  /** @type {Map<string, Edit>} */
  #edits;
  #latestEventTime = 0;
  /** @type {unknown} */
  #data = {};
  /** @type {Map<string, boolean | undefined>} */
  #matchCache = new Map();

  /**
   * @param {string} id
   * @param {string} draftKey The key under which edits are saved.
   * @param {() => void} render Called when a value has changed.
   */
  constructor(id, draftKey, render) {
    this.id = id;
    this.draftKey = draftKey;
    this.render = render;
    this.#edits = new Map(loadDraft(draftKey, []));
  }

  /**
   * @param {SurfaceData} latest The content of the latest event.
   * @param {SurfaceEvent[]} events All events of the surface, oldest first.
   */
  load({ components, data }, events) {
    this.components = new Map(components.map((component) => [component.id, component]));
    this.#latestEventTime = events[events.length - 1].time;
    this.#data = data;
    for (const [path, { value, eventTime }] of this.#edits) {
      const later = events.filter(({ time }) => time > eventTime);
      const writtenPaths = later.flatMap(({ data }) => data.surface?.wrote ?? []);
      if (writtenPaths.some((other) => pathsOverlap(path, other))) this.#edits.delete(path);
      else this.#data = withValueAtPath(this.#data, path, value);
    }
  }

  /**
   * Returns the value of a literal, a data binding or a function call.
   * @param {Dynamic} value
   * @param {string} scope
   * @returns {unknown}
   */
  evaluate(value, scope) {
    if (Array.isArray(value)) return value.map((item) => this.evaluate(item, scope));
    if (!value || typeof value !== "object") return value;
    if (isBinding(value)) return getAtPath(this.#data, resolvePath(value.path, scope));
    const entries = Object.entries(value).map(([key, item]) => [key, this.evaluate(item, scope)]);
    const evaluated = Object.fromEntries(entries);
    const name = getOwn(value, "call");
    const isCall =
      typeof name === "string" && Object.hasOwn(FUNCTIONS, name) && getOwn(value, "args");
    try {
      return isCall ? FUNCTIONS[name](evaluated.args, this) : evaluated;
    } catch (error) {
      // Intl throws these errors for an invalid currency or number of decimals.
      if (error instanceof RangeError || error instanceof TypeError) return undefined;
      throw error;
    }
  }

  /**
   * Returns a list of records. A literal list is not evaluated, so a record may have a `path` key.
   * @param {Dynamic} value
   * @param {string} scope
   * @returns {unknown[]}
   */
  records(value, scope) {
    const records = Array.isArray(value) ? value : this.evaluate(value, scope);
    return Array.isArray(records) ? records : NO_RECORDS;
  }

  /**
   * Registers an input, and returns functions that read and write its value.
   * @param {Input} component
   * @param {string} scope
   */
  registerInput({ id, value, variant }, scope) {
    const isBound = isBinding(value);
    const path = isBound ? resolvePath(value.path, scope) : UNBOUND_PREFIX + escapeKey(id + scope);
    const secret = variant === "obscured";
    const get = () =>
      getAtPath(this.#data, path) ?? (isBound ? undefined : this.evaluate(value, scope));
    /** @param {unknown} newValue */
    const set = (newValue) => this.#edit(path, newValue);
    this.inputs.set(path, { name: isBound ? path : id + scope, get, secret });
    return { get, set, isEdited: this.#edits.has(path) };
  }

  /**
   * Applies an edit and saves it as a draft. Passwords are not saved.
   * @param {string} path
   * @param {unknown} value
   */
  #edit(path, value) {
    const secret = this.inputs.get(path)?.secret ?? true;
    this.#edits.set(path, { value, secret, eventTime: this.#latestEventTime });
    this.#data = withValueAtPath(this.#data, path, value);
    const saved = [...this.#edits].filter(([, edit]) => !edit.secret);
    saveDraft(this.draftKey, saved);
    this.render();
  }

  /**
   * Builds the A2UI message for a click on a button, and adds the values of all inputs.
   * @param {string} buttonId
   * @param {{name: string, context?: Record<string, Dynamic>}} event
   * @param {string} scope
   * @returns {ActionMessage}
   */
  actionMessage(buttonId, event, scope) {
    const context = Object.entries(event.context ?? {}).map(([key, item]) => [
      key,
      this.evaluate(item, scope) ?? null,
    ]);
    const action = {
      name: event.name,
      surfaceId: this.id,
      sourceComponentId: buttonId,
      timestamp: new Date().toISOString(),
      context: Object.fromEntries(context),
    };
    const inputs = [...this.inputs.values()];
    const values = Object.fromEntries(inputs.map(({ name, get }) => [name, get() ?? null]));
    const obscured = inputs.filter(({ secret }) => secret).map(({ name }) => name);
    return { version: "v0.9", action, values, ...(obscured.length > 0 && { obscured }) };
  }

  /**
   * Returns whether `text` matches `pattern`, or undefined until the server has responded. The
   * server does the matching, because a model's pattern could hang the browser's regex engine.
   * @param {string} pattern
   * @param {string} text
   */
  matches(pattern, text) {
    const key = JSON.stringify([pattern, text]);
    if (!this.#matchCache.has(key)) {
      this.#matchCache.set(key, undefined);
      /** @type {Promise<{matches: boolean}>} */
      const response = post("/surfaces/match", { pattern, text });
      response.then(
        ({ matches }) => {
          this.#matchCache.set(key, matches);
          this.render();
        },
        () => this.#matchCache.delete(key),
      );
    }
    return this.#matchCache.get(key);
  }
}

/**
 * @param {unknown} value
 * @returns {value is {path: string}}
 */
function isBinding(value) {
  return typeof getOwn(value, "path") === "string" && Object.keys(value ?? {}).length === 1;
}
