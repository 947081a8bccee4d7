// The profile as the page holds it. Stacks lie end to end in typed arrays, since there may be millions of frames.
import { shortPath } from "./wording.js";

/**
 * Its texts are fit to show.
 * @typedef {object} Func
 * @property {string} name
 * @property {string} file Or the module of machine code that has no file. Empty for a marker.
 * @property {number} line Its first, or 0.
 * @property {number} origin An index of `ORIGINS`.
 */

/**
 * List number `i` is `items[starts[i]]` up to `items[starts[i + 1]]`, outermost first.
 * @typedef {{ starts: Int32Array, items: Int32Array }} Paths
 */

/** @typedef {{ pid: number, tid: number, name: string }} Thread */

/**
 * See profile/timeline.h.
 * @typedef {object} Timeline
 * @property {{ start: number, end: number, ticks: number }[]} slots In seconds. Those of merged files may overlap.
 * @property {{ stack: number[], first: number[], last: number[], perTick: number[] }} spans Columns of equal length:
 *   this stack had so many samples at each tick of these slots.
 * @property {number} seconds
 */

/**
 * @typedef {object} Profile
 * @property {Func[]} functions
 * @property {Int32Array} frameFunction
 * @property {Int32Array} frameLine 0 where there is none.
 * @property {Paths} stacks Of frames. One that several threads had is there once for each.
 * @property {number[]} threadOf By stack.
 * @property {number[]} counts By stack.
 * @property {Thread[]} threads
 * @property {Timeline | null} timeline
 * @property {number} sampleSeconds What one sample stands for, or 0 if that is not known.
 * @property {Map<string, Map<number, string>>} sources By file and line.
 */

export const ORIGIN = { user: 0, package: 1, stdlib: 2, native: 3, jit: 4, marker: 5, group: 6 };

/** @param {Func} func */
export function fullPlace({ file, line }) {
  return file && line > 0 ? `${file}:${line}` : file;
}

/** @param {Func} func */
export function shortPlace(func) {
  return fullPlace({ ...func, file: shortPath(func.file) });
}

/**
 * The stacks as lists of functions. With `fold`, a run of library frames leaves only its first: the call that was made.
 * Native frames continue such a run, but start none.
 * @param {Profile} profile
 * @param {boolean} fold
 * @returns {Paths & { folded: Uint8Array }} `folded` tells, by function, whether any callee was folded into it.
 */
export function functionPaths({ functions, frameFunction, stacks }, fold) {
  const origins = Uint8Array.from(functions, ({ origin }) => origin);
  const folded = new Uint8Array(functions.length);
  const { starts: frameStarts, items: frames } = stacks;
  const starts = new Int32Array(frameStarts.length);
  const items = new Int32Array(frames.length);
  let size = 0;
  for (let stack = 0; stack + 1 < starts.length; ++stack) {
    let inLibrary = false;
    for (let at = frameStarts[stack], end = frameStarts[stack + 1]; at < end; ++at) {
      const id = frameFunction[frames[at]];
      const isLibrary = fold && (origins[id] === ORIGIN.package || origins[id] === ORIGIN.stdlib);
      if (inLibrary && (isLibrary || origins[id] === ORIGIN.native)) {
        folded[items[size - 1]] = 1;
      } else {
        items[size++] = id;
        inLibrary = isLibrary;
      }
    }
    starts[stack + 1] = size;
  }
  return { starts, items, folded };
}

/**
 * Samples by stack.
 * @param {Profile} profile
 * @param {(thread: number) => boolean} includes
 * @param {[number, number] | null} range In seconds.
 */
export function weigh({ threadOf, counts, timeline }, includes, range = null) {
  const weights = new Float64Array(counts.length);
  if (!range || !timeline) return weights.map((_, stack) => (includes(threadOf[stack]) ? counts[stack] : 0));
  const ticksBefore = [0];
  timeline.slots.forEach(({ start, end, ticks }, slot) => {
    const overlap = Math.max(0, Math.min(end, range[1]) - Math.max(start, range[0]));
    ticksBefore.push(ticksBefore[slot] + (ticks * overlap) / (end - start));
  });
  const { stack: stacks, first, last, perTick } = timeline.spans;
  stacks.forEach((stack, at) => {
    if (includes(threadOf[stack])) weights[stack] += perTick[at] * (ticksBefore[last[at] + 1] - ticksBefore[first[at]]);
  });
  return weights;
}
