// Reads values whose structure is not known in advance.

/**
 * Returns an own property of `value`. Returns undefined if the property is missing or inherited,
 * or if `value` is not an object.
 * @param {unknown} value
 * @param {string} key
 * @returns {unknown}
 */
export function getOwn(value, key) {
  const isOwn = value && typeof value === "object" && Object.hasOwn(value, key);
  return isOwn ? Reflect.get(value, key) : undefined;
}
