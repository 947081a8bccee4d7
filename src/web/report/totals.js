// Sums over the stacks of a profile's entries.
/** @import { Stacks } from "./profile.js" */

/**
 * The entries' weights, each in one of a few layers: its state in a report, and its side in a comparison.
 * `entries` are those that count, since a sample may have no weight. The others have none.
 * @typedef {{ entries: Int32Array, weights: Float64Array, layerOf: Uint8Array, layerCount: number }} Load
 */

/** @typedef {Float64Array} Split A weight for each layer. */

/** @typedef {{ own: Split, total: Split }} Figures Without callees, and with them. */

/** @param {Float64Array} weights */
export function sum(weights) {
  let total = 0;
  for (let at = 0; at < weights.length; ++at) total += weights[at];
  return total;
}

/** The figures of many keys, such as functions or lines. */
export class Totals {
  /**
   * @param {number} keyCount
   * @param {number} layerCount
   */
  constructor(keyCount, layerCount) {
    this.keyCount = keyCount;
    this.layerCount = layerCount;
    this.own = new Float64Array(keyCount * layerCount);
    this.total = new Float64Array(keyCount * layerCount);
  }

  /**
   * @param {number} key
   * @returns {Figures}
   */
  of(key) {
    const [from, to] = [key * this.layerCount, (key + 1) * this.layerCount];
    return { own: this.own.subarray(from, to), total: this.total.subarray(from, to) };
  }

  /** The keys that have any weight. */
  keys() {
    /** @type {number[]} */
    const keys = [];
    for (let at = 0; at < this.total.length; ++at) {
      const key = Math.floor(at / this.layerCount);
      if (this.total[at] > 0 && keys.at(-1) !== key) keys.push(key);
    }
    return keys;
  }
}

/**
 * By key: `own` is the weight of the stacks that end in it, and `total` of those that contain it, however often.
 * @param {Stacks} stacks
 * @param {Load} load
 * @param {Int32Array} keyOf By frame: its key, or -1 to leave it out.
 * @param {number} keyCount
 */
export function totalsByKey({ starts, frames }, { weights, layerOf, layerCount }, keyOf, keyCount) {
  const totals = new Totals(keyCount, layerCount);
  const { own, total } = totals;
  const lastEntry = new Int32Array(keyCount).fill(-1);
  for (let entry = 0; entry < weights.length; ++entry) {
    const weight = weights[entry];
    if (weight === 0) continue;
    const layer = layerOf[entry];
    let key = -1;
    for (let at = starts[entry], end = starts[entry + 1]; at < end; ++at) {
      key = keyOf[frames[at]];
      if (key < 0 || lastEntry[key] === entry) continue;
      lastEntry[key] = entry;
      total[key * layerCount + layer] += weight;
    }
    if (key >= 0) own[key * layerCount + layer] += weight;
  }
  return totals;
}

/**
 * By function, as its `total`: the weight of the stacks in which it calls `id` directly, or is called by it.
 * @param {Stacks} stacks
 * @param {Load} load
 * @param {number} id
 * @param {-1 | 1} direction Towards the callers, or the callees.
 */
export function neighbourTotals({ functions, frameFunction, starts, frames }, load, id, direction) {
  const { weights, layerOf, layerCount } = load;
  const totals = new Totals(functions.length, layerCount);
  const lastEntry = new Int32Array(functions.length).fill(-1);
  for (let entry = 0; entry < weights.length; ++entry) {
    if (weights[entry] === 0) continue;
    const end = starts[entry + 1] - Number(direction > 0);
    for (let at = starts[entry] + Number(direction < 0); at < end; ++at) {
      if (frameFunction[frames[at]] !== id) continue;
      const neighbour = frameFunction[frames[at + direction]];
      if (lastEntry[neighbour] === entry) continue;
      lastEntry[neighbour] = entry;
      totals.total[neighbour * layerCount + layerOf[entry]] += weights[entry];
    }
  }
  return totals;
}

/**
 * By entry: 1 if its stack has a frame for which `marks` has 1.
 * @param {Stacks} stacks
 * @param {Uint8Array} marks By frame.
 */
export function containing({ starts, frames }, marks) {
  const holds = new Uint8Array(starts.length - 1);
  for (let entry = 0; entry < holds.length; ++entry) {
    let at = starts[entry];
    const end = starts[entry + 1];
    while (at < end && marks[frames[at]] === 0) ++at;
    if (at < end) holds[entry] = 1;
  }
  return holds;
}

/**
 * By frame: 1 if it is of that function.
 * @param {Stacks} stacks
 * @param {number} id
 */
export function framesOfFunction({ frameFunction }, id) {
  return new Uint8Array(frameFunction.length).map((_, frame) => Number(frameFunction[frame] === id));
}

/**
 * @param {Load} load
 * @param {Uint8Array} [counts] By entry: 1 if it counts. By default all do.
 * @returns {Split}
 */
export function splitOf({ weights, layerOf, layerCount }, counts) {
  const split = new Float64Array(layerCount);
  for (let entry = 0; entry < weights.length; ++entry) {
    if (!counts || counts[entry]) split[layerOf[entry]] += weights[entry];
  }
  return split;
}
