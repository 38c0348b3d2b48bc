// The Chart component: a line, bar or scatter chart in SVG that fills the available width.

import { h, memoizedRenderer, setChildren, setText, svg } from "../../lib/dom.js";
import { oneLine } from "../../lib/format.js";
import { getOwn } from "../../lib/json.js";
import { toDate, toNumber } from "../functions.js";

/** @import * as a2ui from "../types.js" */

/** @typedef {{x: number, y: number, tooltip: string}} Point */
/** @typedef {{position: number, label: string}} Tick */

const HEIGHT = 220;
const PLOT_TOP = 8;
const PLOT_BOTTOM = 180;
const MARGIN_LEFT = 46;
const MARGIN_RIGHT = 14;
const LABEL_WIDTH = 76;
const CHARACTER_WIDTH = 6.5;
/** With more records than this, each series is drawn as a single path without tooltips. */
const MAX_TOOLTIPS = 100;

/** @type {a2ui.ComponentFactory<a2ui.Chart>} */
export const Chart = ({ surface, scope, evaluateText, variant = "line" }) => {
  const title = h("figcaption");
  const plot = h("div.plot");
  const legend = h("div.legend");
  /** @type {a2ui.Chart} */
  let current;
  let plotWidth = 0;

  /** @type {(component: a2ui.Chart, records: unknown[], width: number) => void} */
  const render = memoizedRenderer(plot, (component, records, width) => {
    const entries = component.yKeys.map((key, index) => h("span", { "data-series": index }, key));
    setChildren(legend, entries);
    return width > 0 && drawChart(component, records, variant, width);
  });

  /** @param {a2ui.Chart} component */
  function update(component) {
    current = component;
    setText(title, evaluateText(component.title));
    render(component, surface.records(component.series, scope), plotWidth);
  }

  new ResizeObserver(() => {
    plotWidth = plot.clientWidth;
    update(current);
  }).observe(plot);
  return { el: h("figure", {}, title, legend, plot), update };
};

/**
 * @param {a2ui.Chart} component
 * @param {unknown[]} records
 * @param {string} variant
 * @param {number} width
 */
function drawChart({ xKey, yKeys }, records, variant, width) {
  const xValues = records.map((record) => getOwn(record, xKey));
  const columns = yKeys.map((key) => records.map((record) => toNumber(getOwn(record, key))));
  const yValues = columns.flat().filter(Number.isFinite);
  if (!yValues.length) return h("p.empty", {}, "No numbers to plot.");
  const y = linearScale(variant === "bar" ? [...yValues, 0] : yValues, PLOT_BOTTOM, PLOT_TOP, 4);
  const x = xAxis(xValues, variant, width);
  const series = columns.map((column, index) => {
    const points = column.map((value, row) => ({
      x: x.positions[row],
      y: y.positionOf(value),
      tooltip: `${oneLine(xValues[row], 40)}: ${yKeys[index]} ${value}`,
    }));
    const marks =
      variant === "bar"
        ? bars(points, index, columns.length, x.bandWidth, y.positionOf(0))
        : dots(points);
    const line = variant === "line" && svg("path.line", { d: linePath(points) });
    const shapes =
      records.length <= MAX_TOOLTIPS
        ? marks.map(({ d, tooltip }) => svg("path", { d }, svg("title", {}, tooltip)))
        : !line && svg("path", { d: marks.map(({ d }) => d).join("") });
    return svg("g", { "data-series": index }, line, shapes);
  });
  const description = `A ${variant} chart of ${yKeys.join(", ")} against ${xKey}`;
  return svg(
    "svg",
    { width, height: HEIGHT, role: "img", "aria-label": description },
    y.ticks.map(({ position, label }) => [
      svg("path.grid", { d: `M${MARGIN_LEFT} ${position}H${width - MARGIN_RIGHT}` }),
      svg("text.y-label", { x: MARGIN_LEFT - 8, y: position + 4 }, label),
    ]),
    x.ticks.map(({ position, label }) => svg("text", { x: position, y: PLOT_BOTTOM + 17 }, label)),
    svg("text", { x: (MARGIN_LEFT + width - MARGIN_RIGHT) / 2, y: HEIGHT - 4 }, xKey),
    series,
  );
}

/**
 * Lays out the x axis. Numbers and dates use a linear scale. Other values, and all values of a bar
 * chart, get bands of equal width.
 * @param {unknown[]} values
 * @param {string} variant
 * @param {number} width
 */
function xAxis(values, variant, width) {
  const length = width - MARGIN_RIGHT - MARGIN_LEFT;
  const bandWidth = length / values.length;
  const numbers = values.map(toNumber);
  if (variant !== "bar" && numbers.every(Number.isFinite)) {
    const maxLabels = Math.max(1, Math.floor(length / LABEL_WIDTH));
    const { positionOf, ticks } = linearScale(
      numbers,
      MARGIN_LEFT,
      MARGIN_LEFT + length,
      maxLabels,
    );
    return { positions: numbers.map(positionOf), bandWidth, ticks };
  }
  const times = values.map((value) =>
    typeof value === "string" && /^\d{4}-\d\d/.test(value) ? toDate(value).getTime() : NaN,
  );
  const [first, last] = extent(times);
  const isTimeScale = variant !== "bar" && times.every(Number.isFinite) && last > first;
  const inset = Math.min(LABEL_WIDTH, length) / 2;
  const positions = times.map((time, index) =>
    isTimeScale
      ? MARGIN_LEFT + inset + ((time - first) / (last - first)) * (length - 2 * inset)
      : MARGIN_LEFT + (index + 0.5) * bandWidth,
  );
  const maxLabelLength = Math.max(11, Math.floor(bandWidth / CHARACTER_WIDTH) - 1);
  const labels = values.map((value) => oneLine(value, maxLabelLength));
  const minSpacing = CHARACTER_WIDTH * (1 + extent(labels.map((label) => label.length))[1]);
  /** @type {Tick[]} */
  const ticks = [];
  positions.forEach((position, index) => {
    const previous = ticks.at(-1);
    if (!previous || Math.abs(position - previous.position) >= minSpacing) {
      ticks.push({ position, label: labels[index] });
    }
  });
  return { positions, bandWidth, ticks };
}

/**
 * Returns the minimum and the maximum.
 * @param {number[]} numbers
 */
function extent(numbers) {
  return [numbers.reduce((a, b) => Math.min(a, b)), numbers.reduce((a, b) => Math.max(a, b))];
}

/**
 * Returns a scale that covers all `numbers`, with ticks at round values.
 * @param {number[]} numbers
 * @param {number} from The position of the first tick, in pixels.
 * @param {number} to The position of the last tick.
 * @param {number} steps The approximate number of intervals between ticks.
 */
function linearScale(numbers, from, to, steps) {
  const [min, max] = extent(numbers);
  const roughStep = max / steps - min / steps || Math.abs(max) / steps || 1;
  const power = 10 ** Math.floor(Math.log10(roughStep));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= roughStep) ?? 10);
  const first = Math.floor(min / step);
  const count = Math.min(Math.max(Math.ceil(max / step) - first, 1), steps + 2) || 1;
  /** @param {number} number */
  const positionOf = (number) => from + ((number / step - first) / count) * (to - from);
  const notation =
    step >= 1e12 || step < 1e-4 ? "scientific" : step >= 1000 ? "compact" : "standard";
  /** @type {Intl.NumberFormatOptions} */
  const style = { notation, maximumSignificantDigits: 10, useGrouping: false };
  const ticks = Array.from({ length: count + 1 }, (_, index) => {
    const value = (first + index) * step;
    return { position: positionOf(value), label: value.toLocaleString([], style) };
  });
  return { positionOf, ticks };
}

/** @param {Point} point */
function hasValue({ x, y }) {
  return Number.isFinite(x + y);
}

/**
 * Returns the SVG path through the points. A missing value leaves a gap in the line.
 * @param {Point[]} points
 */
function linePath(points) {
  const commands = points.map((point, index) => {
    const command = index > 0 && hasValue(points[index - 1]) ? "L" : "M";
    return hasValue(point) ? `${command}${point.x} ${point.y}` : "";
  });
  return commands.join("");
}

/** @param {Point[]} points */
function dots(points) {
  return points
    .filter(hasValue)
    .map(({ x, y, tooltip }) => ({ d: `M${x} ${y - 2.5}a2.5 2.5 0 1 0 0.01 0`, tooltip }));
}

/**
 * @param {Point[]} points
 * @param {number} seriesIndex
 * @param {number} seriesCount
 * @param {number} bandWidth
 * @param {number} baseline The y position of zero.
 */
function bars(points, seriesIndex, seriesCount, bandWidth, baseline) {
  const barWidth = Math.min((0.75 * bandWidth) / seriesCount, 44);
  return points.filter(hasValue).map(({ x, y, tooltip }) => {
    const left = x + (seriesIndex - seriesCount / 2) * barWidth;
    return { d: `M${left} ${baseline}V${y}h${0.92 * barWidth}V${baseline}z`, tooltip };
  });
}
