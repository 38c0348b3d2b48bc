// The table of trials, a page at a time. Every value goes into the page as text.
"use strict";

const PAGE = 25;
const COLOURS = 8;
const [search, arm, status, passed, previous, next, shown] =
  ["search", "arm", "status", "passed", "previous", "next", "shown"].map((id) => document.getElementById(id));
const chunks = document.querySelectorAll("script.details");
const trials = [...document.querySelectorAll("script.rows")].flatMap((script, chunk) =>
  JSON.parse(script.textContent).map(([id, arm, repeat, status, answer, score, tokens, seconds], place) =>
    ({ id, arm, repeat, status, answer, score, tokens, seconds, chunk, place })));
let first = 0;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function figure(value, className = "") {
  const text = value === null ? "–" : value.toLocaleString("en", { maximumFractionDigits: 3 });
  return element("td", `number ${className}`, text);
}

function draw() {
  const words = search.value.toLowerCase();
  const matching = trials.filter((trial) =>
    ["", String(trial.arm)].includes(arm.value) &&
    ["", trial.status].includes(status.value) &&
    ["", String(trial.score >= 1)].includes(passed.value) &&
    `${trial.id} ${trial.answer}`.toLowerCase().includes(words));
  const page = matching.slice(first, first + PAGE);
  document.querySelector("#trials tbody").replaceChildren(...page.map(row));
  shown.textContent = page.length ? `${first + 1} to ${first + page.length} of ${matching.length}` : "None";
  previous.disabled = first === 0;
  next.disabled = first + PAGE >= matching.length;
}

function row(trial) {
  const line = element("tr", "trial",
    element("td", "", trial.id),
    element("td", "", element("span", `key c${trial.arm % COLOURS}`, arm.options[trial.arm + 1].text)),
    figure(trial.repeat),
    element("td", trial.status === "done" ? "" : "bad", trial.status),
    element("td", "", trial.answer),
    figure(trial.score, trial.score >= 1 ? "good" : "bad"),
    figure(trial.tokens),
    figure(trial.seconds));
  const cell = Object.assign(element("td", ""), { colSpan: line.cells.length });
  const below = element("tr", "transcript", cell);
  line.tabIndex = 0;
  line.onkeydown = (event) => event.key === "Enter" && line.click();
  line.onclick = async () => {
    line.ariaExpanded = !below.isConnected;
    if (below.isConnected) return below.remove();
    line.after(below);
    const [facts, calls] = (await unpacked(chunks[trial.chunk].textContent))[trial.place];
    const pairs = Object.entries(facts).flatMap(([name, text]) =>
      [element("dt", "", name), element("dd", "", element("pre", "", text))]);
    cell.replaceChildren(element("dl", "", ...pairs), ...(calls ? [call(calls)] : []));
  };
  return line;
}

async function unpacked(text) {
  if (text.startsWith("[")) return JSON.parse(text);
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function call({ kind, target = "", label = "", status = "", input = "", output = "", ms = 0, calls = [] }) {
  const heading = element("summary", "",
    element("span", "muted", `${kind} `), element("strong", "", target), ` ${label} `,
    element("span", "bad", status), element("span", "muted", ` ${ms} ms`));
  const made = element("details", `call ${kind}`, heading, element("pre", "muted", input));
  for (const child of calls) made.append(call(child));
  if (!calls.length || calls.at(-1).output !== output) made.append(element("pre", status && "bad", output));
  made.open = true;
  return made;
}

for (const control of [search, arm, status, passed]) control.oninput = () => { first = 0; draw(); };
previous.onclick = () => { first -= PAGE; draw(); };
next.onclick = () => { first += PAGE; draw(); };

// `report.html#7` opens the trial of the seventh line of results.jsonl.
const linked = Number(location.hash.slice(1)) - 1;
if (linked in trials) first = linked - linked % PAGE;
draw();
if (linked in trials) {
  const line = document.querySelectorAll(".trial")[linked - first];
  line.click();
  line.focus();
}
