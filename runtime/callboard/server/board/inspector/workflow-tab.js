// The Workflow tab: each workflow of a run, drawn as a graph of its steps.

import { get, path } from "../api/client.js";
import { setStatusIcon, statusIcon } from "../components/widgets.js";
import { h, listRenderer, setAttribute, setChildren, setText, svg } from "../lib/dom.js";
import { formatCount } from "../lib/format.js";
import { currentRoute, updateRoute } from "../lib/router.js";
import { scheduleRender } from "../lib/scheduler.js";

/** @import { WorkflowStep } from "../api/types.js" */
/** @import { Call } from "../state/call-tree.js" */
/** @import { Run } from "../state/run.js" */

/** @typedef {{x: number, y: number}} Point The middle of the top edge of a step's box. */

const BOX_WIDTH = 148;
const BOX_HEIGHT = 50;
const COLUMN_WIDTH = 162;
const ROW_HEIGHT = 92;
const MAX_STEPS = 500;
const MAX_EDGES = 3000;
const MAX_WORKFLOWS = 5;

/** @param {Run} run */
export function workflowTab(run) {
  const el = h("div.scroll");
  /** @type {(workflows: Call[]) => void} */
  const renderGraphs = listRenderer(el, workflowGraph);

  /** Shows the latest workflows, and the one that contains the selected call. */
  function update() {
    const selected = run.calls.get(currentRoute().call ?? "");
    const first = run.workflows.length - MAX_WORKFLOWS;
    renderGraphs(
      run.workflows.filter(
        (each, index) => index >= first || each === selected || each === selected?.parent,
      ),
    );
  }

  return { el, update };
}

/**
 * @param {Call} workflow
 */
function workflowGraph(workflow) {
  const el = h("div.graph");
  /** @type {ReturnType<typeof stepBox>[]} */
  let boxes = [];
  /** @type {{from: string, el: Element}[]} */
  let edges = [];

  async function load() {
    /** @type {{steps: WorkflowStep[]}} */
    const { steps } = await get(path`/tasks/${workflow.id}/graph`);
    const pairs = steps.flatMap(({ id, after }) => after.map((from) => [from, id]));
    if (steps.length > MAX_STEPS || pairs.length > MAX_EDGES) {
      const size = formatCount(steps.length, "step");
      throw new Error(`This workflow of ${size} is too large to draw. Use the Calls tab instead.`);
    }
    const { positionOf, width, height } = layOutSteps(steps);
    edges = pairs.map(([from, to]) => ({ from, el: arrow(positionOf(from), positionOf(to)) }));
    boxes = steps.map((step) => stepBox(step, positionOf(step.id)));
    const arrows = edges.map((edge) => edge.el);
    const buttons = boxes.map((box) => box.el);
    const background = svg("svg", { width, height, "aria-hidden": "true" }, arrows);
    setChildren(el, h("div.graph-content", {}, background, buttons));
    el.scrollLeft = (width - el.clientWidth) / 2;
    scheduleRender();
  }

  function update() {
    const latestCalls = new Map(workflow.children.map((call) => [call.label, call]));
    for (const box of boxes) box.update(latestCalls.get(box.id), Boolean(workflow.ended));
    for (const edge of edges) {
      setAttribute(edge.el, "data-done", latestCalls.get(edge.from)?.status === "done");
    }
  }

  load().catch((error) => setChildren(el, h("p.empty", {}, error.message)));
  return { el, update };
}

/**
 * Computes a layered layout. Each step is in a row below all of its dependencies. The steps of a
 * row are centred, and sorted by the mean position of their dependencies.
 * @param {WorkflowStep[]} steps
 */
function layOutSteps(steps) {
  /** @type {Map<string, {row: number, column: number}>} */
  const cells = new Map();
  /** @param {string} id */
  const cellOf = (id) => cells.get(id) ?? { row: 0, column: 0 };
  /** @param {WorkflowStep} step */
  const meanColumn = ({ after }) =>
    after.reduce((sum, id) => sum + cellOf(id).column, 0) / (after.length || 1);
  const rowSizes = [];
  for (
    let remaining = steps;
    remaining.length;
    remaining = remaining.filter(({ id }) => !cells.has(id))
  ) {
    const ready = remaining.filter(({ after }) => after.every((id) => cells.has(id)));
    ready.sort((a, b) => meanColumn(a) - meanColumn(b));
    for (const [index, { id }] of ready.entries()) {
      cells.set(id, { row: rowSizes.length, column: index - (ready.length - 1) / 2 });
    }
    rowSizes.push(ready.length);
  }
  const width = Math.max(...rowSizes) * COLUMN_WIDTH;
  const height = (rowSizes.length - 1) * ROW_HEIGHT + BOX_HEIGHT;
  /** @type {(id: string) => Point} */
  const positionOf = (id) => ({
    x: width / 2 + cellOf(id).column * COLUMN_WIDTH,
    y: cellOf(id).row * ROW_HEIGHT,
  });
  return { positionOf, width, height };
}

/**
 * @param {Point} from
 * @param {Point} to
 */
function arrow({ x: x1, y: top }, { x: x2, y: y2 }) {
  const y1 = top + BOX_HEIGHT;
  const bend = (ROW_HEIGHT - BOX_HEIGHT) / 2;
  const curve = `M${x1} ${y1}C${x1} ${y1 + bend} ${x2} ${y2 - bend - 4} ${x2} ${y2 - 6}V${y2 - 1}`;
  return svg("path", { d: `${curve}m-4 -5l4 5l4 -5` });
}

/**
 * @param {WorkflowStep} step
 * @param {Point} position
 */
function stepBox({ id, target, description }, { x, y }) {
  const icon = statusIcon();
  const subtitle = h("small");
  const el = h("button.step", { title: description || id }, icon, h("b", {}, id), subtitle);
  const bounds = { left: x - BOX_WIDTH / 2, top: y, width: BOX_WIDTH, height: BOX_HEIGHT };
  for (const [name, pixels] of Object.entries(bounds)) el.style.setProperty(name, `${pixels}px`);

  /**
   * @param {Call | undefined} call The step's latest call, if the step has started.
   * @param {boolean} workflowHasEnded
   */
  function update(call, workflowHasEnded) {
    const statusWithoutCall = workflowHasEnded ? "skipped" : "pending";
    const status = call ? call.status : statusWithoutCall;
    setStatusIcon(icon, status);
    setText(subtitle, status === "skipped" ? status : target);
    setAttribute(el, "data-status", status);
    setAttribute(el, "disabled", !call);
    setAttribute(el, "aria-current", call && call.id === currentRoute().call && "true");
    el.onclick = () => updateRoute({ call: call?.id });
  }

  return { id, el, update };
}
