// The table of trials in an experiment's report: filtering, paging and transcripts.
// Values are inserted as text, never as HTML.

// biome-ignore lint/suspicious/noRedundantUseStrict: The report embeds this as a classic script.
"use strict";

/**
 * A trial as report.py writes it.
 * @typedef {[id: string, arm: number, repeat: number, status: string, answer: string,
 *   score: number | null, tokens: number | null, seconds: number | null]} TrialRow
 */

/**
 * @typedef {object} Call
 * @property {string} kind
 * @property {string} [target]
 * @property {string} [label]
 * @property {string} [status]
 * @property {string} [input]
 * @property {string} [output]
 * @property {number} [ms]
 * @property {Call[]} [calls]
 */

/** @typedef {[fields: Record<string, string>, rootCall: Call | null]} TrialDetails */
/** @typedef {(typeof trials)[number]} Trial */

const PAGE_SIZE = 25;
const COLOUR_COUNT = 8;

const searchInput = findElement("#search", HTMLInputElement);
const armFilter = findElement("#arm", HTMLSelectElement);
const statusFilter = findElement("#status", HTMLSelectElement);
const passedFilter = findElement("#passed", HTMLSelectElement);
const previousButton = findElement("#previous", HTMLButtonElement);
const nextButton = findElement("#next", HTMLButtonElement);
const pageLabel = findElement("#shown", HTMLElement);
const tableBody = findElement("#trials tbody", HTMLTableSectionElement);

// The trials are embedded in chunks. The details of a chunk are parsed only when a row is opened.
const detailChunks = document.querySelectorAll("script.details");
const trials = [...document.querySelectorAll("script.rows")].flatMap((script, chunk) => {
  /** @type {TrialRow[]} */
  const rows = JSON.parse(script.textContent);
  return rows.map(([id, arm, repeat, status, answer, score, tokens, seconds], indexInChunk) => {
    const passed = score !== null && score >= 1;
    return { id, arm, repeat, status, answer, score, passed, tokens, seconds, chunk, indexInChunk };
  });
});
let pageStart = 0;

/**
 * @template {Element} E
 * @param {string} selector
 * @param {new () => E} type
 */
function findElement(selector, type) {
  const found = document.querySelector(selector);
  if (!(found instanceof type)) throw new Error(`The report has no element ${selector}.`);
  return found;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function element(tag, className, ...children) {
  const created = document.createElement(tag);
  created.className = className;
  created.append(...children);
  return created;
}

/** @param {number | null} value */
function numberCell(value, className = "") {
  const text = value === null ? "–" : value.toLocaleString("en", { maximumFractionDigits: 3 });
  return element("td", `number ${className}`, text);
}

/** @param {number} start The index of the page's first row among the matching trials. */
function showPage(start) {
  pageStart = start;
  const query = searchInput.value.toLowerCase();
  const matching = trials.filter(
    (trial) =>
      ["", String(trial.arm)].includes(armFilter.value) &&
      ["", trial.status].includes(statusFilter.value) &&
      ["", String(trial.passed)].includes(passedFilter.value) &&
      `${trial.id} ${trial.answer}`.toLowerCase().includes(query),
  );
  const page = matching.slice(start, start + PAGE_SIZE);
  tableBody.replaceChildren(...page.map(trialRow));
  pageLabel.textContent = page.length
    ? `${start + 1} to ${start + page.length} of ${matching.length}`
    : "None";
  previousButton.disabled = start === 0;
  nextButton.disabled = start + PAGE_SIZE >= matching.length;
}

/**
 * Creates a table row. A click on it shows or hides the trial's transcript.
 * @param {Trial} trial
 */
function trialRow(trial) {
  const armName = armFilter.options[trial.arm + 1].text;
  const row = element(
    "tr",
    "trial",
    element("td", "", trial.id),
    element("td", "", element("span", `key c${trial.arm % COLOUR_COUNT}`, armName)),
    numberCell(trial.repeat),
    element("td", trial.status === "done" ? "" : "bad", trial.status),
    element("td", "", trial.answer),
    numberCell(trial.score, trial.passed ? "good" : "bad"),
    numberCell(trial.tokens),
    numberCell(trial.seconds),
  );
  const transcriptCell = element("td", "");
  transcriptCell.colSpan = row.cells.length;
  const transcriptRow = element("tr", "transcript", transcriptCell);
  row.tabIndex = 0;
  row.onkeydown = (event) => {
    if (event.key === "Enter") row.click();
  };
  row.onclick = async () => {
    row.ariaExpanded = String(!transcriptRow.isConnected);
    if (transcriptRow.isConnected) return transcriptRow.remove();
    row.after(transcriptRow);
    const details = await parseDetails(detailChunks[trial.chunk].textContent);
    const [fields, rootCall] = details[trial.indexInChunk];
    const definitions = Object.entries(fields).flatMap(([name, text]) => [
      element("dt", "", name),
      element("dd", "", element("pre", "", text)),
    ]);
    transcriptCell.replaceChildren(element("dl", "", ...definitions));
    if (rootCall) transcriptCell.append(callTree(rootCall));
  };
  return row;
}

/**
 * @param {string} text JSON, or JSON that is compressed with gzip and encoded as base64.
 * @returns {Promise<TrialDetails[]>}
 */
async function parseDetails(text) {
  if (text.startsWith("[")) return JSON.parse(text);
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

/** @param {Call} call */
function callTree(call) {
  const { kind, target = "", label = "", status = "", ms = 0 } = call;
  const { input = "", output = "", calls = [] } = call;
  const heading = element(
    "summary",
    "",
    element("span", "muted", `${kind} `),
    element("strong", "", target),
    ` ${label} `,
    element("span", "bad", status),
    element("span", "muted", ` ${ms} ms`),
  );
  const details = element("details", `call ${kind}`, heading, element("pre", "muted", input));
  for (const child of calls) details.append(callTree(child));
  if (calls.at(-1)?.output !== output) details.append(element("pre", status && "bad", output));
  details.open = true;
  return details;
}

for (const control of [searchInput, armFilter, statusFilter, passedFilter]) {
  control.oninput = () => showPage(0);
}
previousButton.onclick = () => showPage(pageStart - PAGE_SIZE);
nextButton.onclick = () => showPage(pageStart + PAGE_SIZE);

// `report.html#7` opens the trial on line 7 of results.jsonl.
const linkedIndex = Number(location.hash.slice(1)) - 1;
if (linkedIndex in trials) {
  showPage(linkedIndex - (linkedIndex % PAGE_SIZE));
  const row = tableBody.rows[linkedIndex % PAGE_SIZE];
  row.click();
  row.focus();
} else {
  showPage(0);
}
