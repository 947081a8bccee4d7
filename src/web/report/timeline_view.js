// Draws the weight over time, stacked by the origin of the innermost frame, and lets the user select a range of time.
import { byId, clamp, freshContext } from "./dom.js";
import { ORIGINS, themeColor } from "./theme.js";
import { columnHeights } from "./timeline.js";
import { hideTooltip, showTooltip } from "./tooltip.js";
import { timeText } from "./wording.js";
/** @import { Slot, TimeRange, Timeline } from "./timeline.js" */

// In pixels.
const AXIS_HEIGHT = 18;
const COLUMN_WIDTH = 5;
const TICK_SPACING = 90;
const SHORTEST_DRAG = 3;
const NARROWEST_HOLE = 4;
const HATCH_SPACING = 6;

// An arrow key moves the range by this share of the run.
const KEY_STEP = 1 / 20;

/** The colours of the chart's layers, from the bottom up. Matches of the search have a layer of their own. */
const LAYERS = ["match", ...ORIGINS.map(({ color }) => color)];

/**
 * @typedef {object} TimelineContent
 * @property {Int8Array} origins By entry: the origin of its innermost frame, or -1 if the entry is not shown.
 * @property {Uint8Array | undefined} matches By entry: 1 if the search matches its stack.
 * @property {Uint8Array} traced By entry: 1 if it counts for the line that is drawn over the chart.
 */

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
  /** @type {TimeRange | null} */
  range = null;

  #canvas = byId("timeline", HTMLCanvasElement);
  #timeline;
  #onSelect;
  #width = 0;
  /** @type {TimelineContent | null} */
  #content = null;
  /** @type {Float64Array[]} Heights, by layer and column. */
  #layers = [];
  /** @type {Float64Array} */
  #trace = new Float64Array(0);
  /** @type {number | null} Where a drag began, in pixels. */
  #anchor = null;

  /**
   * @param {Timeline} timeline
   * @param {() => void} onSelect
   */
  constructor(timeline, onSelect) {
    this.#timeline = timeline;
    this.#onSelect = onSelect;
    const canvas = this.#canvas;
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      this.#anchor = event.offsetX;
    });
    canvas.addEventListener("pointermove", (event) => {
      this.#drag(event);
      this.#hover(event);
    });
    canvas.addEventListener("pointerleave", hideTooltip);
    canvas.addEventListener("pointerup", (event) => this.#drag(event));
    canvas.addEventListener("lostpointercapture", () => {
      this.#anchor = null;
      this.#select(this.range);
    });
    canvas.addEventListener("keydown", (event) => this.#press(event));
    byId("clear-range").addEventListener("click", () => {
      this.#select(null);
      canvas.focus();
    });
    document.addEventListener("themechange", () => this.#draw());
    new ResizeObserver(() => {
      if (this.#content && canvas.clientWidth !== this.#width) this.show(this.#content);
    }).observe(canvas);
  }

  /** @param {TimelineContent} content */
  show(content) {
    this.#content = content;
    this.#width = this.#canvas.clientWidth;
    const size = Math.max(1, Math.floor(this.#width / COLUMN_WIDTH));
    const { origins, matches, traced } = content;
    const layerOf = origins.map((origin, entry) => (origin < 0 ? -1 : matches?.[entry] ? 0 : 1 + origin));
    this.#layers = columnHeights(this.#timeline, layerOf, LAYERS.length, size);
    const tracedLayerOf = origins.map((origin, entry) => (origin >= 0 && traced[entry] ? 0 : -1));
    [this.#trace] = columnHeights(this.#timeline, tracedLayerOf, 1, size);
    this.#draw();
  }

  #draw() {
    const context = freshContext(this.#canvas);
    const width = this.#canvas.clientWidth;
    const floor = this.#canvas.clientHeight - AXIS_HEIGHT;
    const tops = new Float64Array(this.#layers[0]?.length ?? 0);
    const highest = Math.max(...tops.map((_, column) => this.#layers.reduce((all, layer) => all + layer[column], 0)));
    const edge = (/** @type {number} */ column) => Math.round((column * width) / tops.length);
    this.#layers.forEach((heights, layer) => {
      context.fillStyle = themeColor(LAYERS[layer]);
      heights.forEach((value, column) => {
        const height = (floor * value) / highest;
        tops[column] += height;
        context.fillRect(edge(column), floor - tops[column], edge(column + 1) - edge(column), height);
      });
    });
    context.beginPath();
    this.#trace.forEach((value, column) => {
      context.lineTo((edge(column) + edge(column + 1)) / 2, floor - 1 - ((floor - 2) * value) / highest);
    });
    context.strokeStyle = themeColor("text");
    context.lineWidth = 1.25;
    context.lineJoin = "round";
    context.stroke();
    this.#drawHoles(context, width, floor);
    this.#drawAxis(context, width, floor);

    byId("clear-range").hidden = !this.range;
    byId("range").textContent = this.range
      ? `${timeText(this.range[1] - this.range[0])}, from ${timeText(this.range[0])} to ${timeText(this.range[1])}`
      : "Drag to select a range";
    if (!this.range) return;
    const [left, right] = this.range.map((time) => (width * time) / this.#timeline.length);
    context.globalAlpha = 0.7;
    context.fillStyle = themeColor("panel");
    context.fillRect(0, 0, left, floor);
    context.fillRect(right, 0, width - right, floor);
    context.globalAlpha = 1;
    context.strokeStyle = themeColor("accent");
    context.lineWidth = 2;
    context.strokeRect(left, 1, right - left, floor - 1);
  }

  /**
   * The left and right edges of a hole, in pixels. A short hole is widened so that it can be seen and pointed at.
   * @param {Slot} hole
   */
  #edgesOf({ start, end }) {
    const [left, right] = [start, end].map((time) => (this.#width * time) / this.#timeline.length);
    const margin = Math.max(0, NARROWEST_HOLE - (right - left)) / 2;
    return [left - margin, right + margin];
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {number} width
   * @param {number} floor
   */
  #drawHoles(context, width, floor) {
    context.save();
    context.beginPath();
    for (const hole of this.#timeline.holes) {
      const [left, right] = this.#edgesOf(hole);
      context.rect(left, 0, right - left, floor);
    }
    context.clip();
    context.beginPath();
    for (let x = -floor; x < width; x += HATCH_SPACING) {
      context.moveTo(x, floor);
      context.lineTo(x + floor, 0);
    }
    context.strokeStyle = themeColor("muted");
    context.lineWidth = 1;
    context.stroke();
    context.restore();
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {number} width
   * @param {number} floor
   */
  #drawAxis(context, width, floor) {
    const seconds = this.#timeline.length / 1e9;
    const least = (seconds * TICK_SPACING) / Math.max(width, 1);
    const power = 10 ** Math.floor(Math.log10(least));
    const spacing = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
    context.fillStyle = themeColor("muted");
    for (let tick = 0; tick * spacing < seconds; ++tick) {
      const x = Math.round((width * tick * spacing) / seconds);
      const label = `${Number((tick * spacing).toPrecision(6))} s`;
      context.fillRect(x, floor, 1, 5);
      if (x + 4 + context.measureText(label).width < width) context.fillText(label, x + 4, floor + 10);
    }
  }

  /** @param {TimeRange | null} range */
  #select(range) {
    this.range = range;
    this.#draw();
    this.#onSelect();
  }

  /** @param {PointerEvent} event */
  #hover(event) {
    const hole = this.#timeline.holes.find((slot) => {
      const [left, right] = this.#edgesOf(slot);
      return event.offsetX >= left && event.offsetX < right;
    });
    if (hole && this.#anchor === null) showTooltip(event, describeHole(hole));
    else hideTooltip();
  }

  /** @param {PointerEvent} event */
  #drag({ offsetX }) {
    if (this.#anchor === null) return;
    const width = this.#canvas.clientWidth;
    const [left, right] = [this.#anchor, clamp(offsetX, 0, width)].sort((a, b) => a - b);
    const scale = this.#timeline.length / width;
    this.range = right - left < SHORTEST_DRAG ? null : [left * scale, right * scale];
    this.#draw();
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (event.key === "Escape") return this.#select(null);
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!direction || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    const { length } = this.#timeline;
    const step = length * KEY_STEP;
    if (!this.range) return this.#select(direction > 0 ? [0, step] : [length - step, length]);
    const [start, end] = this.range;
    if (event.shiftKey) {
      return this.#select([start, clamp(end + direction * step, Math.min(end, start + step), length)]);
    }
    const shift = clamp(direction * step, -start, length - end);
    this.#select([start + shift, end + shift]);
  }
}
