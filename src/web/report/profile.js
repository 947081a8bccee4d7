// The profile as the page holds it: a list of entries, each with a tag set, a stack, a weight and a count of samples.

/**
 * A function. Its strings have been through `visible`.
 * @typedef {object} Func
 * @property {string} name
 * @property {string} file For machine code without a source file, its module. Empty for a marker.
 * @property {string} shortPath The form of `file` for tables and labels. No other file has the same.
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
 * The stack of each entry, outermost frame first. They lie end to end in typed arrays, since there may be millions of
 * frames: that of entry `i` runs from `frames[starts[i]]` to just before `frames[starts[i + 1]]`.
 * @typedef {object} Stacks
 * @property {Func[]} functions
 * @property {Int32Array} frameFunction By frame: an index of `functions`.
 * @property {Int32Array} frameLine By frame: its line, or 0 if it has none.
 * @property {Int32Array} starts
 * @property {Int32Array} frames
 * @property {boolean} [isRooted] Each stack begins with the frame of its group.
 * @property {Uint8Array} [folded] By function: whether any callee was folded into it.
 */

/** @typedef {Map<string, string>} Tags The value of each key. */

/**
 * What a weight of 1 is: a nanosecond, a byte, a sample, or 10^-decimals of an amount that another profiler measured.
 * @typedef {{ kind: "time" | "bytes" | "samples" } | { kind: "amount", decimals: number, name: string }} Measure
 */

/**
 * One request, job or test, or one call of a `--focus` function. See `TimedCall` in profile/call_log.h.
 * @typedef {{ key: string, name: string, thread: Tags, start: number, length: number, isCut: boolean }} Call
 */

/**
 * The resident memory of one process, in bytes. Times are in nanoseconds.
 * @typedef {{ pid: string, points: { time: number, bytes: number }[] }} ResidentSeries
 */

/**
 * @typedef {object} Profile
 * @property {Stacks} stacks
 * @property {number[]} tagSetOf By entry: an index of `tagSets`.
 * @property {Tags[]} tagSets
 * @property {number[][]} holders By tag set: the frames of whoever held the GIL or the lock. Empty if that is not known.
 * @property {Float64Array} weights By entry. Every share, time and width comes from these.
 * @property {Float64Array | null} samples By entry, only ever shown as a count. Null if the file has only weights.
 * @property {Measure} measure
 * @property {import("./timeline.js").Timeline | null} timeline
 * @property {ResidentSeries[]} resident
 * @property {Call[]} calls Those whose start is known.
 * @property {Map<string, Map<number, string>>} sources By file and line.
 * @property {boolean} hasMergedLines Each frame has the first line of its function.
 * @property {boolean} isOfHolders The stacks are the holders' already.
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
