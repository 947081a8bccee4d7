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
 * @property {Float64Array} starts By span.
 * @property {Float64Array} ends By span.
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
  const { first, last } = spans;
  const sums = new Float64Array(first.length);
  for (let span = 0; span < sums.length; ++span) sums[span] = before[last[span] + 1] - before[first[span]];
  return sums;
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
  const [samplesPerTick, density, starts, ends] = [0, 1, 2, 3].map(() => new Float64Array(ticks.length));
  for (let span = 0; span < ticks.length; ++span) {
    samplesPerTick[span] = spans.samples[span] / (ticks[span] || 1);
    density[span] = spans.weight[span] / (covered[span] || 1);
    starts[span] = Math.max(0, slots[spans.first[span]].start);
    ends[span] = Math.max(0, slots[spans.last[span]].end);
  }
  return {
    slots,
    spans,
    samplesPerTick,
    density,
    starts,
    ends,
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
  const { spans, density, samplesPerTick } = timeline;
  for (let span = 0; span < density.length; ++span) {
    weights[spans.entry[span]] += density[span] * covered[span];
    samples[spans.entry[span]] += samplesPerTick[span] * ticks[span];
  }
  return { weights, samples };
}

/**
 * The heights of a stacked chart, by layer and column: weight divided by covered time. So neither a missed tick nor a
 * short hole looks like a lull in the program. Recordings that overlap add up.
 *
 * A span's height is added where it starts and subtracted where it ends, so that one running sum serves for spans of
 * any length and in any order.
 * @param {Timeline} timeline
 * @param {number[] | null} spanIds Null for all.
 * @param {Int8Array} layerOf By entry. An entry with -1 is left out.
 * @param {number} layerCount
 * @param {number} size The number of columns.
 */
export function columnHeights({ spans, density, starts, ends, holes, length }, spanIds, layerOf, layerCount, size) {
  const steps = new Float64Array(layerCount * (size + 2));
  const [entries, scale] = [spans.entry, size / length];
  for (let at = 0, count = (spanIds ?? density).length; at < count; ++at) {
    const span = spanIds ? spanIds[at] : at;
    const layer = layerOf[entries[span]];
    if (layer < 0) continue;
    for (let side = 0; side < 2; ++side) {
      const place = (side === 0 ? starts[span] : ends[span]) * scale;
      const change = side === 0 ? density[span] : -density[span];
      const column = place | 0;
      steps[layer * (size + 2) + column] += change * (column + 1 - place);
      steps[layer * (size + 2) + column + 1] += change * (place - column);
    }
  }
  return Array.from({ length: layerCount }, (_, layer) => {
    const heights = steps.subarray(layer * (size + 2));
    for (let column = 1; column < size; ++column) heights[column] += heights[column - 1];
    // A span may reach across a hole.
    for (const { start, end, ticks } of holes) {
      if (ticks === 0)
        heights.fill(
          0,
          Math.max(0, Math.ceil((size * start) / length)),
          Math.min(size, Math.floor((size * end) / length)),
        );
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
