// Sums over the call paths of a profile's entries.
/** @import { Paths } from "./profile.js" */

/** @param {Float64Array} weights */
export function sum(weights) {
  return weights.reduce((total, weight) => total + weight, 0);
}

/**
 * By key, such as a function: `own` is the weight of the paths that end in it, and `total` of those that contain it.
 * A path that contains a key several times counts once.
 * @param {Paths} paths
 * @param {Float64Array} weights
 * @param {number} keyCount
 * @param {Int32Array} [keyOf] The key of each item, or -1 to leave the item out. By default an item is its own key.
 */
export function ownAndTotal({ starts, items }, weights, keyCount, keyOf) {
  const own = new Float64Array(keyCount);
  const total = new Float64Array(keyCount);
  const lastPath = new Int32Array(keyCount).fill(-1);
  for (let path = 0; path < weights.length; ++path) {
    const weight = weights[path];
    if (weight === 0) continue;
    let key = -1;
    for (let at = starts[path], end = starts[path + 1]; at < end; ++at) {
      key = keyOf ? keyOf[items[at]] : items[at];
      if (key < 0 || lastPath[key] === path) continue;
      lastPath[key] = path;
      total[key] += weight;
    }
    if (key >= 0) own[key] += weight;
  }
  return { own, total };
}

/**
 * By path: 1 if it contains an item for which `marked` has 1.
 * @param {Paths} paths
 * @param {Uint8Array} marked
 */
export function containing({ starts, items }, marked) {
  const holds = new Uint8Array(starts.length - 1);
  for (let path = 0; path < holds.length; ++path) {
    for (let at = starts[path]; at < starts[path + 1] && !holds[path]; ++at) holds[path] = marked[items[at]];
  }
  return holds;
}
