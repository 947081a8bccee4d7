// The weight over time: of all that the view shows, and below that of each thread. The user selects a range of time in
// either, and threads by their names.
import { withoutMiddle } from "../shorten.js";
import { byId, clamp, freshContext, make } from "./dom.js";
import { changeDetector, memo } from "./memo.js";
import { ORIGIN } from "./profile.js";
import { HIDDEN } from "./selection.js";
import { STATES, statesText } from "./states.js";
import { ORIGINS, swatch, themeColor } from "./theme.js";
import { columnHeights } from "./timeline.js";
import {
  columnSums,
  drawAxis,
  drawHeaviestLayers,
  drawHoles,
  drawLayers,
  drawRange,
  drawTrace,
  edgesOfHole,
} from "./timeline_chart.js";
import { hideTooltip, showTooltip } from "./tooltip.js";
import { PLAIN_VIEW } from "./view.js";
import { timeText } from "./wording.js";
/** @import { ReportPage } from "./report_page.js" */
/** @import { Scene } from "./scene.js" */
/** @import { Lane } from "./threads.js" */
/** @import { Slot, Timeline } from "./timeline.js" */
/** @import { Chart } from "./timeline_chart.js" */
/** @import { ViewStore } from "./view.js" */

// In pixels.
const OVERVIEW_HEIGHT = 40;
const LANES_TOP = OVERVIEW_HEIGHT + 18;
const LANE_HEIGHT = 13;
const THINNEST_LANE = 2;
const LABELS_WIDTH = 170;
const COLUMN_WIDTH = 4;
const SHORTEST_DRAG = 3;

// An arrow key moves the range by this share of the run.
const KEY_STEP = 1 / 20;

/**
 * The lines of a hole's tooltip. In a slot that also has ticks, the place of the hole is not known.
 * @param {Slot} slot
 */
function describeHole({ start, end, ticks, covered }) {
  const [from, to] = [timeText(start), timeText(end)];
  return [
    `The sampler could not run for ${timeText(end - start - covered)}`,
    ticks === 0 ? `From ${from} to ${to}` : `Somewhere between ${from} and ${to}`,
    "This time is charged to nobody.",
  ];
}

export class TimelineView {
  #scroller = byId("lanes");
  #canvas = byId("timeline", HTMLCanvasElement);
  #page;
  #timeline;
  #store;
  #lanes;
  /** @type {number[][]} By tag set. */
  #spansOfSet;
  /** The colours of the layers, from the bottom up: the matches of the search, and then the states or the origins. */
  #colors;
  /** @type {Scene | null} */
  #scene = null;
  /** @type {Int8Array | null} */
  #layersInLanes = null;
  #hasChanged = changeDetector();
  /** @type {{ anchor: number, x: number } | null} In pixels. */
  #drag = null;

  /**
   * @param {ReportPage} page
   * @param {Timeline} timeline
   * @param {ViewStore} store
   */
  constructor(page, timeline, store) {
    this.#page = page;
    this.#timeline = timeline;
    this.#store = store;
    this.#lanes = page.selector.lanes.length > 1 ? page.selector.lanes : [];
    this.#colors = ["match", ...(page.hasStates ? STATES : ORIGINS.map(({ color }) => color))];
    this.#spansOfSet = page.profile.tagSets.map(() => []);
    const [entries, { tagSetOf }] = [timeline.spans.entry, page.profile];
    for (let span = 0; span < entries.length; ++span) this.#spansOfSet[tagSetOf[entries[span]]].push(span);

    byId("timeline-panel").hidden = false;
    byId("lane-space").style.height = `${LANES_TOP + this.#lanes.length * LANE_HEIGHT}px`;
    const canvas = this.#canvas;
    canvas.addEventListener("pointerdown", (event) => this.#grab(event));
    canvas.addEventListener("pointermove", (event) => this.#move(event));
    canvas.addEventListener("pointerup", () => this.#release());
    canvas.addEventListener("pointercancel", () => (this.#drag = null));
    canvas.addEventListener("pointerleave", hideTooltip);
    canvas.addEventListener("keydown", (event) => this.#press(event));
    byId("clear-range").addEventListener("click", () => {
      this.#select(PLAIN_VIEW.range);
      canvas.focus();
    });
    this.#scroller.addEventListener("scroll", () => this.#draw());
    document.addEventListener("themechange", () => this.#draw());
    new ResizeObserver(() => requestAnimationFrame(() => this.#draw())).observe(this.#scroller);
  }

  /** @param {Scene} scene */
  show(scene) {
    this.#scene = scene;
    const { view, stacks, load, matches, chosen } = scene;
    if (!this.#hasChanged(stacks, load, matches, chosen, view.tall)) return;
    const line = swatch("text");
    line.classList.add("line");
    byId("timeline-key").replaceChildren(
      ...(chosen < 0 ? [] : [line, make("span", "", stacks.functions[chosen].name)]),
    );
    this.#draw();
  }

  /** Where another chart must lie to have the same times. */
  get axis() {
    return { length: this.#timeline.length, left: this.#place().left };
  }

  #place() {
    const left = this.#lanes.length > 0 ? LABELS_WIDTH : 0;
    return { timeline: this.#timeline, left, width: Math.max(COLUMN_WIDTH, this.#scroller.clientWidth - left) };
  }

  /** @param {Lane} lane */
  #spansOf(lane) {
    const spans = [];
    for (const set of lane.sets) for (const span of this.#spansOfSet[set]) spans.push(span);
    return spans;
  }

  /** With "All lanes", as low as it takes for them to fit. */
  #laneHeight() {
    if (this.#scene?.view.tall !== "lanes") return LANE_HEIGHT;
    const room = parseFloat(getComputedStyle(this.#scroller).maxHeight) - LANES_TOP;
    return clamp(Math.floor(room / this.#lanes.length), THINNEST_LANE, LANE_HEIGHT);
  }

  /** By entry: an index of `#colors`, or -1. Lanes also show the other threads and requests, and idle samples. */
  #layersOf = memo(
    /** @type {(hidden: Int32Array, stacks: Scene["stacks"], matches: Scene["matches"]) => Int8Array[]} */
    (hidden, stacks, matches) => {
      const { hasStates, layerOf } = this.#page;
      const { functions, frameFunction, starts, frames } = stacks;
      const [shown, inLanes] = [new Int8Array(hidden.length), new Int8Array(hidden.length)];
      for (let entry = 0; entry < hidden.length; ++entry) {
        const innermost = hasStates || starts[entry + 1] === starts[entry] ? null : frames[starts[entry + 1] - 1];
        const origin = innermost === null ? ORIGIN.group : functions[frameFunction[innermost]].origin;
        const layer = matches?.entries[entry] ? 0 : 1 + (hasStates ? layerOf[entry] : origin);
        shown[entry] = hidden[entry] ? -1 : layer;
        inLanes[entry] = hidden[entry] & ~(HIDDEN.byThread | HIDDEN.byCall | HIDDEN.asIdle) ? -1 : layer;
      }
      // The lanes keep their heights while these are the same.
      const isAsBefore = this.#layersInLanes?.every((layer, entry) => layer === inLanes[entry]);
      return [shown, (this.#layersInLanes = (isAsBefore && this.#layersInLanes) || inLanes)];
    },
  );

  #overviewOf = memo((/** @type {Int8Array} */ layerOf, /** @type {number} */ size) =>
    columnHeights(this.#timeline, null, layerOf, this.#colors.length, size),
  );

  #traceOf = memo(
    /** @type {(layerOf: Int8Array, holds: Uint8Array, size: number) => Float64Array} */
    (layerOf, holds, size) => {
      const traced = new Int8Array(layerOf.length);
      for (let entry = 0; entry < traced.length; ++entry) traced[entry] = layerOf[entry] >= 0 && holds[entry] ? 0 : -1;
      return columnHeights(this.#timeline, null, traced, 1, size)[0];
    },
  );

  /** A function that gives a lane's heights, and keeps them. */
  #laneCache = memo((/** @type {Int8Array} */ layerOf, /** @type {number} */ size) => {
    /** @type {Map<Lane, Float64Array[]>} */
    const known = new Map();
    return (/** @type {Lane} */ lane) => {
      const heights =
        known.get(lane) ?? columnHeights(this.#timeline, this.#spansOf(lane), layerOf, this.#colors.length, size);
      known.set(lane, heights);
      return heights;
    };
  });

  /** @param {Scene} scene */
  #heightsIn({ view, stacks, matches, ofChosen }) {
    const size = Math.floor(this.#place().width / COLUMN_WIDTH);
    const [shown, inLanes] = this.#layersOf(this.#page.selector.select(view).hidden, stacks, matches);
    const overview = this.#overviewOf(shown, size);
    return { overview, trace: this.#traceOf(shown, ofChosen.entries, size), ofLane: this.#laneCache(inLanes, size) };
  }

  #draw() {
    if (!this.#scene) return;
    const fullHeight = LANES_TOP + this.#lanes.length * this.#laneHeight();
    byId("lane-space").style.height = `${fullHeight}px`;
    const height = Math.min(fullHeight, this.#scroller.clientHeight);
    this.#canvas.style.height = `${height}px`;
    byId("all-lanes").hidden = height === fullHeight && this.#scene.view.tall !== "lanes";
    const chart = { ...this.#place(), context: freshContext(this.#canvas) };
    const { overview, trace, ofLane } = this.#heightsIn(this.#scene);
    this.#drawLanes(chart, ofLane, height);
    chart.context.clearRect(0, 0, chart.left + chart.width, LANES_TOP);
    const scale = OVERVIEW_HEIGHT / Math.max(...columnSums(overview));
    drawLayers(chart, overview, this.#colors, OVERVIEW_HEIGHT, () => scale);
    drawTrace(chart, trace, OVERVIEW_HEIGHT - 1, scale * (1 - 2 / OVERVIEW_HEIGHT));
    drawHoles(chart, this.#lanes.length > 0 ? height : OVERVIEW_HEIGHT);

    const range = this.#drag ? this.#draggedRange() : this.#page.selector.select(this.#scene.view).range;
    if (range?.length) drawRange(chart, range, this.#lanes.length > 0 ? height : OVERVIEW_HEIGHT);
    drawAxis(chart, OVERVIEW_HEIGHT);
    byId("clear-range").hidden = !range?.length;
    byId("range").textContent = range?.length
      ? `${timeText(range[1] - range[0])}, from ${timeText(range[0])} to ${timeText(range[1])}`
      : "Drag to select a range";
  }

  /**
   * @param {Chart} chart
   * @param {(lane: Lane) => Float64Array[]} heightsOf
   * @param {number} bottom
   */
  #drawLanes(chart, heightsOf, bottom) {
    const { context } = chart;
    const laneHeight = this.#laneHeight();
    const { hiddenSets } = this.#page.selector.select(this.#store.view);
    const offset = LANES_TOP - Math.round(this.#scroller.scrollTop);
    const end = Math.min(this.#lanes.length, Math.ceil((bottom - offset) / laneHeight));
    for (let at = Math.floor((LANES_TOP - offset) / laneHeight); at < end; ++at) {
      const lane = this.#lanes[at];
      const top = offset + at * laneHeight;
      const barHeight = laneHeight - (laneHeight > 4 ? 2 : 0);
      context.globalAlpha = lane.sets.every((set) => hiddenSets[set] & HIDDEN.byThread) ? 0.3 : 1;
      const heights = heightsOf(lane);
      // A process, and a thread with many tasks, has more than a second in each second.
      const sums = columnSums(heights);
      if (barHeight > 4) {
        drawLayers(chart, heights, this.#colors, top + barHeight, (column) => barHeight / Math.max(1, sums[column]));
      } else {
        drawHeaviestLayers(chart, heights, this.#colors, top, barHeight);
      }
      if (laneHeight < LANE_HEIGHT - 2 && !lane.isProcess) continue;
      context.font = `${lane.isProcess ? "600 " : ""}11px system-ui, sans-serif`;
      context.fillStyle = themeColor(lane.isProcess ? "text" : "muted");
      const indent = lane.process && !lane.isProcess ? 8 : 0;
      context.fillText(withoutMiddle(lane.label, 27), indent, top + LANE_HEIGHT / 2 - 1, LABELS_WIDTH - 6 - indent);
    }
    context.globalAlpha = 1;
    context.font = "11px system-ui, sans-serif";
  }

  /** @param {PointerEvent} event */
  #laneUnder({ offsetY }) {
    const at = Math.floor((offsetY - LANES_TOP + this.#scroller.scrollTop) / this.#laneHeight());
    return offsetY >= LANES_TOP ? this.#lanes[at] : undefined;
  }

  /** @param {PointerEvent} event */
  #grab(event) {
    if (event.button !== 0) return;
    hideTooltip();
    if (event.offsetX >= this.#place().left) {
      this.#canvas.setPointerCapture(event.pointerId);
      this.#drag = { anchor: event.offsetX, x: event.offsetX };
      return;
    }
    const lane = this.#laneUnder(event);
    if (!lane) return;
    const { threads } = this.#store.view;
    const others = threads.filter((id) => id !== lane.id);
    const adds = event.shiftKey || event.ctrlKey || event.metaKey;
    const isChosen = others.length < threads.length;
    const chosen = isChosen && (adds || others.length === 0) ? others : [...(adds ? others : []), lane.id];
    this.#store.step(this.#page.selector.withThreads(this.#store.view, chosen));
  }

  /** @param {PointerEvent} event */
  #move(event) {
    const place = this.#place();
    if (this.#drag) {
      this.#drag.x = clamp(event.offsetX, place.left, place.left + place.width);
      return this.#draw();
    }
    const lane = this.#laneUnder(event);
    this.#canvas.style.cursor = event.offsetX >= place.left ? "" : lane ? "pointer" : "default";
    const hole = this.#timeline.holes.find((slot) => {
      const [left, right] = edgesOfHole(place, slot);
      return event.offsetX >= left && event.offsetX < right;
    });
    if (hole) showTooltip(event, describeHole(hole));
    else if (lane) showTooltip(event, this.#describeLane(lane, event.offsetX - place.left));
    else hideTooltip();
  }

  /**
   * @param {Lane} lane
   * @param {number} x From the start of the run.
   */
  #describeLane(lane, x) {
    const names = [lane.label, lane.isProcess ? "" : lane.process];
    if (x < 0) return [...names, "Click to choose it, and with Shift to add it."];
    if (!this.#page.hasStates) return names;
    const { width } = this.#place();
    const size = Math.floor(width / COLUMN_WIDTH);
    const column = Math.min(size - 1, Math.floor((x * size) / width));
    const layerOf = new Int8Array(this.#page.layerOf.buffer);
    const states = columnHeights(this.#timeline, this.#spansOf(lane), layerOf, STATES.length, size);
    // Running sums leave rounding errors.
    const text = statesText(Float64Array.from(states, (heights) => (heights[column] > 1e-6 ? heights[column] : 0)));
    return [...names, `At ${timeText((x * this.#timeline.length) / width)}: ${text || "no samples"}`];
  }

  #draggedRange() {
    const { left, width } = this.#place();
    const edges = [this.#drag?.anchor ?? 0, this.#drag?.x ?? 0].sort((a, b) => a - b);
    if (edges[1] - edges[0] < SHORTEST_DRAG) return PLAIN_VIEW.range;
    return edges.map((x) => ((x - left) * this.#timeline.length) / width);
  }

  #release() {
    if (!this.#drag) return;
    const range = this.#draggedRange();
    this.#drag = null;
    this.#select(range);
    this.#draw();
  }

  /**
   * @param {number[]} range
   * @param {string} [gesture]
   */
  #select(range, gesture) {
    this.#store.step({ range: range.map(Math.round), call: -1 }, gesture);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!direction || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    const { length } = this.#timeline;
    const step = length * KEY_STEP;
    const { range } = this.#page.selector.select(this.#store.view);
    if (!range) return this.#select(direction > 0 ? [0, step] : [length - step, length], "range");
    const [start, end] = range;
    if (event.shiftKey) {
      return this.#select([start, clamp(end + direction * step, Math.min(end, start + step), length)], "range");
    }
    const shift = clamp(direction * step, -start, length - end);
    this.#select([start + shift, end + shift], "range");
  }
}
