// Draws the parts of the timeline. `Chart` is where on the canvas the run's time lies.
import { themeColor } from "./theme.js";
/** @import { Slot, Timeline } from "./timeline.js" */

/** @typedef {{ context: CanvasRenderingContext2D, timeline: Timeline, left: number, width: number }} Chart */

// In pixels.
const TICK_SPACING = 90;
const NARROWEST_HOLE = 4;
const HATCH_SPACING = 6;

/**
 * @param {Omit<Chart, "context">} chart
 * @param {number} time
 */
function xOfTime({ timeline, left, width }, time) {
  return left + (width * time) / timeline.length;
}

/**
 * @param {Float64Array[]} layers Heights, by layer and column.
 * @returns {Float64Array} By column.
 */
export function columnSums(layers) {
  const sums = new Float64Array(layers[0].length);
  for (const heights of layers) for (let column = 0; column < sums.length; ++column) sums[column] += heights[column];
  return sums;
}

/**
 * Draws layers on top of each other.
 * @param {Chart} chart
 * @param {Float64Array[]} layers Heights, by layer and column.
 * @param {string[]} colors By layer.
 * @param {number} floor
 * @param {(column: number) => number} scaleOf Pixels for a height of 1.
 */
export function drawLayers({ context, left, width }, layers, colors, floor, scaleOf) {
  const tops = new Float64Array(layers[0].length);
  const edge = (/** @type {number} */ column) => left + Math.round((column * width) / tops.length);
  layers.forEach((heights, layer) => {
    context.fillStyle = themeColor(colors[layer]);
    heights.forEach((value, column) => {
      const height = value * scaleOf(column);
      if (!(height > 0.01)) return;
      tops[column] += height;
      context.fillRect(edge(column), floor - tops[column], edge(column + 1) - edge(column), height);
    });
  });
}

/**
 * For a band that is too thin for several layers: each column has the colour of its heaviest.
 * @param {Chart} chart
 * @param {Float64Array[]} layers Heights, by layer and column.
 * @param {string[]} colors By layer.
 * @param {number} top
 * @param {number} height
 */
export function drawHeaviestLayers({ context, left, width }, layers, colors, top, height) {
  const size = layers[0].length;
  const [heaviest, most] = [new Int8Array(size).fill(-1), new Float64Array(size).fill(0.01)];
  layers.forEach((heights, layer) => {
    for (let column = 0; column < size; ++column) {
      if (heights[column] > most[column]) [heaviest[column], most[column]] = [layer, heights[column]];
    }
  });
  const edge = (/** @type {number} */ column) => left + Math.round((column * width) / size);
  colors.forEach((color, layer) => {
    context.fillStyle = themeColor(color);
    for (let from = heaviest.indexOf(layer), to = 0; from >= 0; from = heaviest.indexOf(layer, to)) {
      for (to = from; heaviest[to] === layer;) ++to;
      context.fillRect(edge(from), top, edge(to) - edge(from), height);
    }
  });
}

/**
 * @param {Chart} chart
 * @param {Float64Array} heights By column.
 * @param {number} floor
 * @param {number} scale
 */
export function drawTrace({ context, left, width }, heights, floor, scale) {
  context.beginPath();
  heights.forEach((value, column) =>
    context.lineTo(left + ((column + 0.5) * width) / heights.length, floor - value * scale),
  );
  context.strokeStyle = themeColor("text");
  context.lineWidth = 1.25;
  context.lineJoin = "round";
  context.stroke();
}

/**
 * The left and right edges of a hole, in pixels. A short hole is widened so that it can be seen and pointed at.
 * @param {Omit<Chart, "context">} chart
 * @param {Slot} hole
 */
export function edgesOfHole(chart, { start, end }) {
  const [left, right] = [xOfTime(chart, start), xOfTime(chart, end)];
  const margin = Math.max(0, NARROWEST_HOLE - (right - left)) / 2;
  return [left - margin, right + margin];
}

/**
 * @param {Chart} chart
 * @param {number} floor
 */
export function drawHoles(chart, floor) {
  const { context, timeline } = chart;
  if (timeline.holes.length === 0) return;
  context.save();
  context.beginPath();
  for (const hole of timeline.holes) {
    const [left, right] = edgesOfHole(chart, hole);
    context.rect(left, 0, right - left, floor);
  }
  context.clip();
  context.beginPath();
  for (let x = chart.left - floor; x < chart.left + chart.width; x += HATCH_SPACING) {
    context.moveTo(x, floor);
    context.lineTo(x + floor, 0);
  }
  context.strokeStyle = themeColor("muted");
  context.lineWidth = 1;
  context.stroke();
  context.restore();
}

/**
 * @param {Chart} chart
 * @param {number} top
 */
export function drawAxis(chart, top) {
  const { context, timeline, left, width } = chart;
  const seconds = timeline.length / 1e9;
  const least = (seconds * TICK_SPACING) / Math.max(width, 1);
  const power = 10 ** Math.floor(Math.log10(least));
  const spacing = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  context.fillStyle = themeColor("muted");
  for (let tick = 0; tick * spacing < seconds; ++tick) {
    const x = Math.round(xOfTime(chart, tick * spacing * 1e9));
    const label = `${Number((tick * spacing).toPrecision(6))} s`;
    context.fillRect(x, top, 1, 5);
    if (x + 4 + context.measureText(label).width < left + width) context.fillText(label, x + 4, top + 10);
  }
}

/**
 * Fades what lies outside a range of time.
 * @param {Chart} chart
 * @param {number[]} range
 * @param {number} height
 */
export function drawRange(chart, range, height) {
  const { context, left, width } = chart;
  const [from, to] = range.map((time) => xOfTime(chart, time));
  context.globalAlpha = 0.7;
  context.fillStyle = themeColor("panel");
  context.fillRect(left, 0, from - left, height);
  context.fillRect(to, 0, left + width - to, height);
  context.globalAlpha = 1;
  context.strokeStyle = themeColor("accent");
  context.lineWidth = 2;
  context.strokeRect(from, 1, to - from, height - 2);
}
