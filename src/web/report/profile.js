// The profile as the page holds it: a list of entries, each with a tag set, a stack, a weight and a count of samples.
// Stacks lie end to end in typed arrays, since there may be millions of frames.

/**
 * A function. Its strings have been through `visible`.
 * @typedef {object} Func
 * @property {string} name
 * @property {string} file For machine code without a source file, its module. Empty for a marker.
 * @property {string} shortPath The form of `file` for tables and labels.
 * @property {number} line The line of its definition, or 0 if that is not known.
 * @property {number} origin A value of `ORIGIN`.
 */

/**
 * What formats/html/page.cpp has decided about each function, and pprof has no field for.
 * @typedef {object} FunctionFacts
 * @property {string} origins One digit for each function.
 * @property {string[]} shortPaths
 * @property {number[]} shortPathOf By function: an index of `shortPaths`.
 */

/**
 * Call paths, one for each entry, outermost call first. Path `i` runs from `items[starts[i]]` to just before
 * `items[starts[i + 1]]`.
 * @typedef {{ starts: Int32Array, items: Int32Array }} Paths
 */

/** @typedef {Map<string, string>} Tags The value of each key. */

/**
 * What a weight of 1 is: a nanosecond, a sample, or 10^-decimals of an amount that another profiler measured.
 * @typedef {{ kind: "time" } | { kind: "samples" } | { kind: "amount", decimals: number, name: string }} Measure
 */

/**
 * @typedef {object} Profile
 * @property {Func[]} functions
 * @property {Int32Array} frameFunction By frame: an index of `functions`.
 * @property {Int32Array} frameLine By frame: its line, or 0 if it has none.
 * @property {Paths} stacks By entry: its frames.
 * @property {number[]} tagSetOf By entry: an index of `tagSets`.
 * @property {Tags[]} tagSets
 * @property {Float64Array} weights By entry. Every share, time and width comes from these.
 * @property {Float64Array | null} samples By entry, only ever shown as a count. Null if the file has only weights.
 * @property {Measure} measure
 * @property {import("./timeline.js").Timeline | null} timeline
 * @property {Map<string, Map<number, string>>} sources By file and line.
 */

/** `Origin` in formats/flame_colors.h. */
export const ORIGIN = { user: 0, package: 1, stdlib: 2, native: 3, jit: 4, marker: 5, group: 6 };

/** @param {Func} func */
export function fullPlace({ file, line }) {
  return file && line > 0 ? `${file}:${line}` : file;
}

/** @param {Func} func */
export function shortPlace(func) {
  return fullPlace({ ...func, file: func.shortPath });
}

/**
 * The stacks with each frame replaced by its function. With `fold`, consecutive library frames are cut down to the
 * outermost, which is the function that the user's code called. Native frames below a library frame are dropped too.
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
