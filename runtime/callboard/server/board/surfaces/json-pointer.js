// JSON pointers (RFC 6901) into the data model of a surface.

import { getOwn } from "../lib/json.js";

/**
 * @param {string} path An absolute path, or a path that is relative to `scope`.
 * @param {string} scope
 */
export function resolvePath(path, scope) {
  if (path.startsWith("/")) return path;
  return path === "." ? scope : `${scope}/${path}`;
}

/** @param {string} key */
export function escapeKey(key) {
  return key.replaceAll("~", "~0").replaceAll("/", "~1");
}

/** @param {string} path */
function splitPath(path) {
  const keys = path.split("/").filter(Boolean);
  return keys.map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
}

/**
 * @param {unknown} data
 * @param {string} path
 */
export function getAtPath(data, path) {
  return splitPath(path).reduce(getOwn, data);
}

/**
 * Returns a copy of `data` with `value` at `path`. Unchanged parts are shared with the original.
 * @param {unknown} data
 * @param {string} path
 * @param {unknown} value
 */
export function withValueAtPath(data, path, value) {
  /** @type {(parent: unknown, keys: string[]) => unknown} */
  const replace = (parent, [key, ...rest]) => {
    if (key === undefined) return value;
    const child = replace(getOwn(parent, key), rest);
    if (Array.isArray(parent))
      return parent.map((old, index) => (`${index}` === key ? child : old));
    return { ...(typeof parent === "object" ? parent : {}), [key]: child };
  };
  return replace(data, splitPath(path));
}

/**
 * Returns true if the paths are equal, or if one is a prefix of the other.
 * @param {string} first
 * @param {string} second
 */
export function pathsOverlap(first, second) {
  const keys = splitPath(second);
  return splitPath(first).every((key, index) => index >= keys.length || key === keys[index]);
}
