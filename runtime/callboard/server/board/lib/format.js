// Formats values, counts, durations and times as text.

/**
 * Returns a string unchanged, "" for null and undefined, and JSON for any other value.
 * @param {unknown} value
 * @param {number} [indent]
 */
export function toText(value, indent) {
  if (typeof value === "string") return value;
  return value == null ? "" : JSON.stringify(value, null, indent);
}

/**
 * Formats a value as one line of at most `width` characters. An object becomes name=value pairs.
 * @param {unknown} value
 */
export function oneLine(value, width = 160) {
  const isObject = value && typeof value === "object" && !Array.isArray(value);
  const text = isObject
    ? Object.entries(value)
        .map(([name, item]) => `${name}=${toText(item)}`)
        .join(" ")
    : toText(value);
  const line = text
    .slice(0, 4 * width)
    .replace(/\s+/g, " ")
    .trim();
  return line.length > width ? `${line.slice(0, width - 1)}…` : line;
}

/**
 * Formats a count with its noun, such as "1 call" or "1,200 calls".
 * @param {number} count
 * @param {string} noun
 */
export function formatCount(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} seconds */
export function formatDuration(seconds) {
  if (seconds < 0.9995) return `${Math.max(0, Math.round(seconds * 1000))} ms`;
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(seconds / 3600);
  return hours ? `${hours} h ${minutes % 60} min` : `${minutes} min ${Math.floor(seconds % 60)} s`;
}

/**
 * Formats a Unix timestamp as a time if it is today, and as a date otherwise.
 * @param {number} seconds
 */
export function formatTimestamp(seconds) {
  const date = new Date(seconds * 1000);
  return date.toDateString() === new Date().toDateString()
    ? date.toLocaleTimeString([], { timeStyle: "short" })
    : date.toLocaleDateString([], { month: "short", day: "numeric" });
}

/** @param {unknown} error */
export function errorMessage(error) {
  return error instanceof Error ? error.message : String(error);
}
