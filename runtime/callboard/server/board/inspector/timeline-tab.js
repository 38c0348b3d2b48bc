// The Timeline tab: when each tool call, model call and step ran. Each node has a lane, and calls
// that overlap in time are drawn on separate tracks of the lane.

import { h, listRenderer, memoizedRenderer, setAttribute, setText } from "../lib/dom.js";
import { formatCount, formatDuration, oneLine } from "../lib/format.js";
import { currentRoute, updateRoute } from "../lib/router.js";
import { scheduleRender } from "../lib/scheduler.js";
import { callName, callSummary, FLOW_KINDS } from "../state/call-tree.js";

/** @import { Call } from "../state/call-tree.js" */
/** @import { Run } from "../state/run.js" */

/** @typedef {{from: number, to: number}} TimeRange Seconds since the start of the run. */
/** @typedef {TimeRange & {call: Call, track: number}} Span */
/** @typedef {{id: string, spans: Span[]}} Lane */

const LEGEND = ["model", "tool", "step", "failed", "cancelled"];
const MAX_TRACKS = 120;
const MAX_LANE_HEIGHT = 240;
const MAX_TRACK_HEIGHT = 20;
const HINT = "Drag to zoom in, and double-click to zoom out.";

/** @param {Run} run */
export function timelineTab(run) {
  const swatches = LEGEND.map((name) => h("span.swatch", { "data-colour": name }, name));
  const axis = h("div.axis");
  const laneList = h("div");
  const hoverInfo = h("p.muted.hover-info", {}, HINT);
  const legend = h("div.toolbar", {}, swatches);
  const el = h("div.timeline", {}, legend, h("div.scroll", {}, axis, laneList, hoverInfo));
  const renderAxis = memoizedRenderer(axis, axisLabels);
  const renderLanes = listRenderer(laneList, laneView);
  /** @type {TimeRange | null} */
  let zoom = null;
  let range = { from: 0, to: 1 };
  /** @type {Record<string, string>} */
  let colours = {};

  /** @param {Lane} lane */
  function laneView({ id, spans }) {
    const canvas = h("canvas", { role: "img" });
    const callCount = h("span.muted");
    let trackHeight = 1;
    let dragStartX = 0;
    /** @param {number} x */
    const timeAt = (x) => range.from + (x / canvas.clientWidth) * (range.to - range.from);

    /** @param {PointerEvent} event */
    function callAt({ offsetX: x, offsetY: y }) {
      const track = Math.floor(y / trackHeight);
      const [from, to] = [timeAt(x - 2), timeAt(x + 2)];
      return spans.find((span) => span.track === track && span.from <= to && from <= span.to)?.call;
    }

    /** @param {PointerEvent} event */
    function showHoverInfo(event) {
      const call = callAt(event);
      const parts = call ? [callName(call), run.formatElapsed(call), callSummary(call)] : [HINT];
      setText(hoverInfo, parts.join(" · "));
    }

    canvas.onpointermove = showHoverInfo;
    canvas.onpointerleave = showHoverInfo;
    canvas.onpointerdown = (event) => {
      dragStartX = event.offsetX;
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointerup = (event) => {
      const [from, to] = [dragStartX, event.offsetX].map(timeAt).sort((a, b) => a - b);
      const call = callAt(event);
      if (Math.abs(event.offsetX - dragStartX) > 5) zoom = { from, to };
      else if (call) updateRoute({ call: call.id });
      scheduleRender();
    };
    canvas.ondblclick = () => {
      zoom = null;
    };

    /** @param {Lane} lane */
    function update(lane) {
      spans = lane.spans;
      const trackCount = assignTracks(spans);
      trackHeight = Math.min(MAX_TRACK_HEIGHT, Math.floor(MAX_LANE_HEIGHT / trackCount));
      const concurrency = trackCount > 1 ? `, up to ${peakConcurrency(spans)} at once` : "";
      setText(callCount, formatCount(spans.length, "call") + concurrency);
      setAttribute(canvas, "aria-label", `${id}: ${callCount.textContent}`);
      drawSpans(canvas, spans, { trackHeight, height: trackCount * trackHeight, range, colours });
    }

    return { el: h("section.lane", {}, h("h3", {}, id, callCount), canvas), update };
  }

  function update() {
    const lanes = groupByNode(run);
    const end = lanes.flatMap(({ spans }) => spans).reduce((max, { to }) => Math.max(max, to), 0);
    range = zoom ?? { from: 0, to: Math.max(end, 0.01) * 1.02 };
    // A canvas cannot use CSS variables, so the theme's colours are read from the legend.
    colours = { selected: getComputedStyle(el).color };
    for (const [index, name] of LEGEND.entries()) {
      colours[name] = getComputedStyle(swatches[index], "::before").backgroundColor;
    }
    renderAxis(range.from, range.to);
    renderLanes(lanes);
  }

  return { el, update };
}

/** @param {Run} run */
function groupByNode(run) {
  /** @type {Map<string, Lane>} */
  const lanes = new Map();
  const origin = run.root?.started ?? 0;
  for (const call of run.calls.values()) {
    const end = run.endTimeOf(call);
    if (!call.node || FLOW_KINDS.has(call.kind) || call.kind === "question" || end === null)
      continue;
    const lane = lanes.get(call.node) ?? { id: call.node, spans: [] };
    lane.spans.push({ call, from: call.started - origin, to: end - origin, track: 0 });
    lanes.set(call.node, lane);
  }
  return [...lanes.values()].sort((a, b) => a.id.localeCompare(b.id, "en", { numeric: true }));
}

/**
 * Puts each span on a track where it overlaps no other span, and returns the number of tracks.
 * Spans overlap only if all `MAX_TRACKS` tracks are in use.
 * @param {Span[]} spans
 */
function assignTracks(spans) {
  /** @type {number[]} */
  const trackEnds = [];
  spans.sort((a, b) => a.from - b.from);
  spans.forEach((span, index) => {
    const free = trackEnds.findIndex((end) => end <= span.from);
    if (free >= 0) span.track = free;
    else span.track = trackEnds.length < MAX_TRACKS ? trackEnds.length : index % MAX_TRACKS;
    trackEnds[span.track] = Math.max(span.to, trackEnds[span.track] ?? 0);
  });
  return trackEnds.length;
}

/**
 * Returns the largest number of spans that overlap at any time.
 * @param {Span[]} spans
 */
function peakConcurrency(spans) {
  const starts = Float64Array.from(spans, ({ from }) => from).sort();
  const ends = Float64Array.from(spans, ({ to }) => to).sort();
  let ended = 0;
  let peak = 0;
  starts.forEach((start, index) => {
    while (ended < index && ends[ended] <= start) ended++;
    peak = Math.max(peak, index + 1 - ended);
  });
  return peak;
}

/**
 * Returns about five labels, at round numbers of seconds, minutes or hours.
 * @param {number} from
 * @param {number} to
 */
function axisLabels(from, to) {
  const roughStep = (to - from) / 5;
  const unit = roughStep > 3000 ? 3600 : roughStep > 30 ? 60 : 1;
  const power =
    unit * 10 ** Math.floor(Math.log10(Math.max(roughStep / unit, unit > 1 ? 1 : 0.001)));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= roughStep) ?? 10);
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, index) => {
    const time = (first + index) * step;
    const label = h("span", {}, time ? formatDuration(time) : "0");
    label.style.left = `${(100 * (time - from)) / (to - from)}%`;
    return label;
  });
}

/**
 * Returns the label of a span. A model call is labelled with the agent that made it.
 * @param {Call} call
 */
function spanLabel(call) {
  const { label, target } = (call.kind === "model" && call.parent) || call;
  return label || target;
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Span[]} spans
 * @param {{trackHeight: number, height: number, range: TimeRange,
 *   colours: Record<string, string>}} options
 */
function drawSpans(canvas, spans, { trackHeight, height, range: { from, to }, colours }) {
  canvas.style.height = `${height}px`;
  const width = canvas.clientWidth;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const context = canvas.getContext("2d");
  if (!context) return;
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `500 11px ${getComputedStyle(canvas).fontFamily}`;
  const selectedId = currentRoute().call;
  const gap = trackHeight > 8 ? 3 : trackHeight > 2 ? 1 : 0;
  /** @param {number} time */
  const xAt = (time) => Math.min(width + 2, Math.max(-4, ((time - from) / (to - from)) * width));
  for (const { call, track, ...span } of spans) {
    const left = xAt(span.from);
    const top = track * trackHeight;
    const length = Math.max(2, xAt(span.to) - left - 1);
    const statusColour = colours[call.status === "lost" ? "failed" : call.status];
    context.fillStyle =
      call.id === selectedId ? colours.selected : (statusColour ?? colours[call.kind]);
    context.fillRect(left, top, length, trackHeight - gap);
    if (trackHeight === MAX_TRACK_HEIGHT && length > 30) {
      // The text is cut out of the bar, so it has the colour of the page's background.
      context.globalCompositeOperation = "destination-out";
      context.fillText(
        oneLine(spanLabel(call), Math.floor((length - 8) / 6.2)),
        left + 5,
        top + 12.5,
      );
      context.globalCompositeOperation = "source-over";
    }
  }
}
