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

/** @typedef {[number, number]} TimeRange */

// A column that is covered for less than this share is taken for empty, since running sums leave rounding errors.
const LEAST_COVERED_SHARE = 1e-6;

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
 * @param {TimeRange} range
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
 * Cuts the run into `size` columns, and gives the mean in each of a value that holds for the covered part of each slot.
 * The value is added where a slot starts and subtracted where it ends, so that one running sum serves for slots of any
 * length and in any order.
 * @param {Timeline} timeline
 * @param {(slot: number) => number} valueOf
 * @param {number} size
 */
function meanByColumn({ slots, length }, valueOf, size) {
  const means = new Float64Array(size + 2);
  /** @type {(time: number, change: number) => void} */
  const step = (time, change) => {
    const place = size * (time / length);
    const column = Math.floor(place);
    means[column] += change * (column + 1 - place);
    means[column + 1] += change * (place - column);
  };
  slots.forEach(({ start, end, covered }, slot) => {
    const value = (valueOf(slot) * covered) / (end - start);
    step(start, value);
    step(end, -value);
  });
  for (let column = 1; column < size; ++column) means[column] += means[column - 1];
  return means.subarray(0, size);
}

/**
 * The heights of a stacked chart, by layer and column: weight divided by covered time. So neither a missed tick nor a
 * hole looks like a lull in the program. Recordings that overlap add up.
 * @param {Timeline} timeline
 * @param {Int8Array} layerOf By entry. An entry with -1 is left out.
 * @param {number} layerCount
 * @param {number} size The number of columns.
 */
export function columnHeights(timeline, layerOf, layerCount, size) {
  const { slots, spans, density } = timeline;
  const coveredShare = meanByColumn(timeline, () => 1, size);
  return Array.from({ length: layerCount }, (_, layer) => {
    if (!layerOf.includes(layer)) return new Float64Array(size);
    const bySlot = new Float64Array(slots.length + 1);
    for (let span = 0; span < density.length; ++span) {
      if (layerOf[spans.entry[span]] !== layer) continue;
      bySlot[spans.first[span]] += density[span];
      bySlot[spans.last[span] + 1] -= density[span];
    }
    for (let slot = 1; slot < slots.length; ++slot) bySlot[slot] += bySlot[slot - 1];
    return meanByColumn(timeline, (slot) => bySlot[slot], size).map((mean, column) =>
      coveredShare[column] < LEAST_COVERED_SHARE ? 0 : mean / Math.min(1, coveredShare[column]),
    );
  });
}
