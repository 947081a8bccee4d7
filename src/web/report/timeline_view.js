// The samples over time, stacked by whose code was innermost. A range of it can be selected.
import { byId, clamp, freshContext } from "./dom.js";
import { ORIGINS, themeColor } from "./theme.js";
import { duration } from "./wording.js";
/** @import { Timeline } from "./profile.js" */

// In pixels.
const AXIS_HEIGHT = 18;
const COLUMN_WIDTH = 5;
const TICK_SPACING = 90;
const SHORTEST_DRAG = 3;

// A key moves an edge by this part of the run.
const KEY_STEP = 1 / 20;

/** From the bottom up. */
const LAYERS = ["match", ...ORIGINS.map(({ color }) => color)];

/**
 * @typedef {object} TimelineContent
 * @property {Int8Array} origins By stack, or -1 for one that is left out.
 * @property {Uint8Array | undefined} matches By stack.
 * @property {Uint8Array} traced By stack: those whose samples a line follows.
 */

/**
 * One layer's samples a second, in `size` columns. Each step adds a height where something starts, takes it away
 * where that ends, and then keeps a running sum: so a span costs the same however long it is.
 * @param {Timeline} timeline
 * @param {Int8Array} layerOf By stack.
 * @param {number} layer
 * @param {number} size
 */
function columnHeights({ slots, spans, seconds }, layerOf, layer, size) {
  if (!layerOf.includes(layer)) return new Float64Array(size);
  const bySlot = new Float64Array(slots.length + 1);
  for (let at = 0; at < spans.stack.length; ++at) {
    if (layerOf[spans.stack[at]] !== layer) continue;
    bySlot[spans.first[at]] += spans.perTick[at];
    bySlot[spans.last[at] + 1] -= spans.perTick[at];
  }
  const heights = new Float64Array(size + 2);
  /** @type {(time: number, height: number) => void} */
  const step = (time, height) => {
    const place = size * (time / seconds);
    const column = Math.floor(place);
    heights[column] += height * (column + 1 - place);
    heights[column + 1] += height * (place - column);
  };
  let perTick = 0;
  slots.forEach(({ start, end, ticks }, slot) => {
    perTick += bySlot[slot];
    if (perTick === 0) return;
    step(start, (perTick * ticks) / (end - start));
    step(end, (-perTick * ticks) / (end - start));
  });
  for (let column = 1; column < size; ++column) heights[column] += heights[column - 1];
  return heights.subarray(0, size);
}

export class TimelineView {
  /** @type {[number, number] | null} In seconds. */
  range = null;

  #canvas = byId("timeline", HTMLCanvasElement);
  #timeline;
  #onSelect;
  #width = 0;
  /** @type {TimelineContent | null} */
  #content = null;
  /** @type {Float64Array[]} Samples a second, by layer and column. */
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
    canvas.addEventListener("pointermove", (event) => this.#drag(event));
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
    const layerOf = origins.map((origin, stack) => (origin < 0 ? -1 : matches?.[stack] ? 0 : 1 + origin));
    this.#layers = LAYERS.map((_, layer) => columnHeights(this.#timeline, layerOf, layer, size));
    const isTraced = origins.map((origin, stack) => (origin < 0 ? 0 : traced[stack]));
    this.#trace = columnHeights(this.#timeline, isTraced, 1, size);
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
      heights.forEach((samples, column) => {
        const height = (floor * samples) / highest;
        tops[column] += height;
        context.fillRect(edge(column), floor - tops[column], edge(column + 1) - edge(column), height);
      });
    });
    context.beginPath();
    this.#trace.forEach((samples, column) => {
      context.lineTo((edge(column) + edge(column + 1)) / 2, floor - 1 - ((floor - 2) * samples) / highest);
    });
    context.strokeStyle = themeColor("text");
    context.lineWidth = 1.25;
    context.lineJoin = "round";
    context.stroke();
    this.#drawAxis(context, width, floor);

    byId("clear-range").hidden = !this.range;
    byId("range").textContent = this.range
      ? `${duration(this.range[1] - this.range[0])}, from ${duration(this.range[0])} to ${duration(this.range[1])}`
      : "Drag to select a range";
    if (!this.range) return;
    const [left, right] = this.range.map((time) => (width * time) / this.#timeline.seconds);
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
   * @param {CanvasRenderingContext2D} context
   * @param {number} width
   * @param {number} floor
   */
  #drawAxis(context, width, floor) {
    const { seconds } = this.#timeline;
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

  /** @param {[number, number] | null} range */
  #select(range) {
    this.range = range;
    this.#draw();
    this.#onSelect();
  }

  /** @param {PointerEvent} event */
  #drag({ offsetX }) {
    if (this.#anchor === null) return;
    const width = this.#canvas.clientWidth;
    const [left, right] = [this.#anchor, clamp(offsetX, 0, width)].sort((a, b) => a - b);
    const scale = this.#timeline.seconds / width;
    this.range = right - left < SHORTEST_DRAG ? null : [left * scale, right * scale];
    this.#draw();
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (event.key === "Escape") return this.#select(null);
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!direction || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    const { seconds } = this.#timeline;
    const step = seconds * KEY_STEP;
    if (!this.range) return this.#select(direction > 0 ? [0, step] : [seconds - step, seconds]);
    const [start, end] = this.range;
    if (event.shiftKey) {
      return this.#select([start, clamp(end + direction * step, Math.min(end, start + step), seconds)]);
    }
    const shift = clamp(direction * step, -start, seconds - end);
    this.#select([start + shift, end + shift]);
  }
}
