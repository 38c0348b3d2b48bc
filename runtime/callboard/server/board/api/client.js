// The client of the HTTP API. It stores the access token and tracks the state of the connection.

const TOKEN_KEY = "callboard.token";

/** @type {{state: "online" | "offline" | "unauthorized"}} */
export const connection = { state: "online" };

/** A response with an error status. */
export class HttpError extends Error {
  /**
   * @param {number} status
   * @param {{message: string}[]} errors
   */
  constructor(status, errors) {
    super(errors.map((error) => error.message).join("\n"));
    this.status = status;
  }
}

/** @param {string} token */
export function setToken(token) {
  localStorage.setItem(TOKEN_KEY, token);
  connection.state = "online";
}

/**
 * Sends an authenticated request. Throws `HttpError` if the response has an error status.
 * @param {string} path
 * @param {RequestInit & {headers?: Record<string, string>}} options
 */
export async function request(path, options = {}) {
  const token = encodeURIComponent(localStorage.getItem(TOKEN_KEY) ?? "");
  const headers = { Authorization: `Bearer ${token}`, ...options.headers };
  let response;
  try {
    response = await fetch(`v1${path}`, { ...options, headers });
  } catch (error) {
    if (error instanceof Error && error.name === "AbortError") throw error;
    connection.state = "offline";
    throw new Error("The server is not responding. Check that `callboard serve` is running.");
  }
  connection.state = response.status === 401 ? "unauthorized" : "online";
  if (!response.ok) throw new HttpError(response.status, (await response.json()).errors);
  return response;
}

/**
 * @template T The type of the response. It is not checked at run time.
 * @param {string} path
 * @returns {Promise<T>}
 */
export async function get(path) {
  return (await request(path)).json();
}

/**
 * @template T The type of the response. It is not checked at run time.
 * @param {string} path
 * @param {object} body
 * @returns {Promise<T>}
 */
export async function post(path, body = {}) {
  const headers = { "Content-Type": "application/json" };
  return (await request(path, { method: "POST", headers, body: JSON.stringify(body) })).json();
}

/**
 * A template tag that URL-encodes each value, so that it stays within one path segment.
 * @param {TemplateStringsArray} parts
 * @param {string[]} values
 */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}
