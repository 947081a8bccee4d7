// When the samples were taken: the page's form of `Timeline` in profile/timeline.h. All times are in nanoseconds.

/**
 * A stretch of the run. Slots differ in length, and those of merged recordings may overlap or leave gaps.
 * @typedef {object} Slot
 * @property {number} start
 * @property {number} end
 * @property {number} ticks
 * @property {number} covered The time that its ticks stand for. The rest of its length is a hole.
 */

/**
 * Columns of equal length. Each row says what one entry of the profile got in the slots from `first` to `last`. Its
 * samples are spread over these slots by their ticks, and its weight by their covered time.
 * @typedef {{ entry: number[], first: number[], last: number[], samples: number[], weight: number[] }} Spans
 */

/**
 * @typedef {object} Timeline
 * @property {Slot[]} slots
 * @property {Spans} spans
 * @property {Float64Array} samplesPerTick By span.
 * @property {Float64Array} density By span: its weight for each nanosecond that its slots cover.
 * @property {Slot[]} holes The slots in all or part of which the sampler could not run.
 * @property {number} length
 */

/**
 * By span: the sum of `valueOf` over its slots.
 * @param {{ slots: Slot[], spans: Spans }} timeline
 * @param {(slot: Slot) => number} valueOf
 */
function sumOverSpans({ slots, spans }, valueOf) {
  const before = new Float64Array(slots.length + 1);
  slots.forEach((slot, at) => (before[at + 1] = before[at] + valueOf(slot)));
  return new Float64Array(spans.entry.length).map((_, span) => before[spans.last[span] + 1] - before[spans.first[span]]);
}

/**
 * @param {Slot[]} slots
 * @param {Spans} spans
 * @param {boolean} hasHoles If not, time that no tick covers is that of the missed ticks in a version 1 profile.
 * @returns {Timeline | null} Null for a profile without times, such as that of a collapsed file.
 */
export function makeTimeline(slots, spans, hasHoles) {
  if (slots.length === 0) return null;
  const ticks = sumOverSpans({ slots, spans }, (slot) => slot.ticks);
  const covered = sumOverSpans({ slots, spans }, (slot) => slot.covered);
  return {
    slots,
    spans,
    samplesPerTick: ticks.map((count, span) => spans.samples[span] / (count || 1)),
    density: covered.map((time, span) => spans.weight[span] / (time || 1)),
    holes: slots.filter((slot) => hasHoles && slot.covered < slot.end - slot.start),
    length: slots.reduce((latest, { end }) => Math.max(latest, end), 0),
  };
}

/**
 * By entry: the weight and the samples that lie inside a range. A slot that the range cuts counts in proportion.
 * @param {Timeline} timeline
 * @param {number[]} range Its start and its end.
 * @param {number} entryCount
 */
export function valuesInRange(timeline, [from, to], entryCount) {
  /** @param {Slot} slot */
  const inside = ({ start, end }) => Math.max(0, Math.min(end, to) - Math.max(start, from)) / (end - start);
  const ticks = sumOverSpans(timeline, (slot) => slot.ticks * inside(slot));
  const covered = sumOverSpans(timeline, (slot) => slot.covered * inside(slot));
  const weights = new Float64Array(entryCount);
  const samples = new Float64Array(entryCount);
  timeline.spans.entry.forEach((entry, span) => {
    weights[entry] += timeline.density[span] * covered[span];
    samples[entry] += timeline.samplesPerTick[span] * ticks[span];
  });
  return { weights, samples };
}

/**
 * The heights of a stacked chart, by layer and column: weight divided by covered time. So neither a missed tick nor a
 * short hole looks like a lull in the program. Recordings that overlap add up.
 *
 * A span's height is added where it starts and subtracted where it ends, so that one running sum serves for spans of
 * any length and in any order.
 * @param {Timeline} timeline
 * @param {Iterable<number>} spanIds
 * @param {Int8Array} layerOf By entry. An entry with -1 is left out.
 * @param {number} layerCount
 * @param {number} size The number of columns.
 */
export function columnHeights({ slots, spans, density, holes, length }, spanIds, layerOf, layerCount, size) {
  const layers = Array.from({ length: layerCount }, () => new Float64Array(size + 2));
  /** @type {(heights: Float64Array, time: number, change: number) => void} */
  const step = (heights, time, change) => {
    const place = Math.max(0, size * (time / length));
    const column = Math.floor(place);
    heights[column] += change * (column + 1 - place);
    heights[column + 1] += change * (place - column);
  };
  for (const span of spanIds) {
    const heights = layers[layerOf[spans.entry[span]]];
    if (!heights) continue;
    step(heights, slots[spans.first[span]].start, density[span]);
    step(heights, slots[spans.last[span]].end, -density[span]);
  }
  return layers.map((heights) => {
    for (let column = 1; column < size; ++column) heights[column] += heights[column - 1];
    // A span may reach across a hole.
    for (const { start, end, ticks } of holes) {
      if (ticks === 0) heights.fill(0, Math.ceil((size * start) / length), Math.floor((size * end) / length));
    }
    return heights.subarray(0, size);
  });
}

/**
 * The range of the slots in which a stretch of time has its samples.
 * @param {Timeline} timeline
 * @param {number} from
 * @param {number} to
 */
export function rangeOfSlots({ slots }, from, to) {
  // Times are rounded, so a slot that the stretch only grazes is not its own.
  const margin = 1000;
  const touched = slots.filter(({ start, end }) => end > from + margin && start < to - margin);
  return touched.reduce(([first, last], { start, end }) => [Math.min(first, start), Math.max(last, end)], [from, to]);
}
