// The functions of the A2UI basic catalog.

import { toText } from "../lib/format.js";
import { getOwn } from "../lib/json.js";

/** @import { Surface } from "./state.js" */

/**
 * The evaluated arguments of a function. Each function uses only some of them.
 * @typedef {object} Arguments
 * @property {unknown} [value]
 * @property {unknown} [values]
 * @property {unknown} [pattern]
 * @property {unknown} [format]
 * @property {unknown} [url]
 * @property {unknown[]} [parts]
 * @property {number} [min]
 * @property {number} [max]
 * @property {number} [decimals]
 * @property {boolean} [grouping]
 * @property {string} [currency]
 */

const DATE_FIELDS = /'([^']*)'|y+|M+|d+|E+|H+|h+|m+|s+|a/g;

/** @type {Record<string, (args: Arguments, surface: Surface) => unknown>} */
export const FUNCTIONS = {
  required: ({ value }) => value != null && value !== "" && getOwn(value, "length") !== 0,
  regex: ({ value, pattern }, surface) => surface.matches(toText(pattern), toText(value)),
  length: ({ value, ...range }) =>
    isInRange((Array.isArray(value) ? value : toText(value)).length, range),
  numeric: ({ value, ...range }) => isInRange(toNumber(value), range),
  email: ({ value }) => /^[^\s@]+@[^\s@.]+(\.[^\s@.]+)+$/.test(toText(value)),
  and: ({ values }) => [values].flat().every(Boolean),
  or: ({ values }) => [values].flat().some(Boolean),
  not: ({ value }) => !value,
  formatString: ({ parts }) => parts?.map((part) => toText(part)).join(""),
  formatNumber: (args) => formatNumber(args, {}),
  formatCurrency: (args) => formatNumber(args, { style: "currency", currency: args.currency }),
  formatDate,
  pluralize({ value, ...forms }) {
    const number = toNumber(value);
    const exact = ["zero", "one", "two"][number];
    const category = new Intl.PluralRules().select(number);
    return getOwn(forms, exact) ?? getOwn(forms, category) ?? getOwn(forms, "other");
  },
  // The board never opens the URL. It shows it as text when the user clicks the button.
  openUrl: ({ url }) => ({ url: toText(url) }),
};

/**
 * @param {number} number
 * @param {Arguments} range
 */
function isInRange(number, { min, max }) {
  return number >= (min ?? -Infinity) && number <= (max ?? Infinity);
}

/**
 * Converts a number or a numeric string to a number. Returns NaN for any other value.
 * @param {unknown} value
 */
export function toNumber(value) {
  if (typeof value === "string") return value.trim() ? Number(value) : NaN;
  return typeof value === "number" ? value : NaN;
}

/**
 * @param {Arguments} args
 * @param {Intl.NumberFormatOptions} style
 */
function formatNumber({ value, decimals, grouping }, style) {
  const number = toNumber(value);
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  const options = { ...style, ...digits, useGrouping: grouping !== false };
  return Number.isNaN(number) ? "" : number.toLocaleString([], options);
}

/**
 * Converts a string or a timestamp to a date. A date without a time means local midnight, not UTC.
 * @param {unknown} value
 */
export function toDate(value) {
  if (typeof value !== "string") return new Date(toNumber(value));
  return new Date(/^\d{4}-\d\d-\d\d$/.test(value) ? `${value}T00:00` : value);
}

/**
 * Formats a date with a Unicode date pattern, such as "yyyy-MM-dd".
 * @param {Arguments} args
 */
export function formatDate({ value, format }) {
  const date = toDate(value);
  if (Number.isNaN(date.getTime())) return "";
  return toText(format).replace(DATE_FIELDS, (field, quoted) => {
    const letter = field[0];
    const style = field.length > 3 ? "long" : "short";
    if (letter === "'") return quoted || "'";
    if (letter === "a") return date.getHours() < 12 ? "AM" : "PM";
    if (letter === "E") return date.toLocaleDateString([], { weekday: style });
    if (letter === "M" && field.length > 2) return date.toLocaleDateString([], { month: style });
    const number = {
      y: field.length === 2 ? date.getFullYear() % 100 : date.getFullYear(),
      M: date.getMonth() + 1,
      d: date.getDate(),
      H: date.getHours(),
      h: date.getHours() % 12 || 12,
      m: date.getMinutes(),
      s: date.getSeconds(),
    }[letter];
    return String(number).padStart(field.length, "0");
  });
}
