// The search box.
import { byId } from "./dom.js";
import { holding, sum } from "./totals.js";
import { percent } from "./wording.js";
/** @import { Func, Paths } from "./profile.js" */

/**
 * Whether a name or a file holds the text in the box, or matches it as a regular expression. Null if the box is empty.
 * @returns {((name: string, file: string) => boolean) | null}
 */
export function searchTest() {
  const query = byId("search", HTMLInputElement).value;
  if (!query) return null;
  const literal = query.toLowerCase();
  /** @type {RegExp | undefined} */
  let pattern;
  try {
    pattern = new RegExp(query, "i");
  } catch {
    // Such as `operator(`, which is still text to look for.
  }
  /** @param {string} text */
  const test = (text) => text.toLowerCase().includes(literal) || (pattern?.test(text) ?? false);
  return (name, file) => test(name) || test(file);
}

/**
 * Shows which share of the samples holds a match, each sample counted once.
 * @param {Func[]} functions
 * @param {Paths} paths
 * @param {Float64Array} weights
 * @returns {{ functions: Uint8Array, paths: Uint8Array } | null} What matches. Null if the box is empty.
 */
export function runSearch(functions, paths, weights) {
  const test = searchTest();
  byId("matched").textContent = "";
  if (!test) return null;
  const matches = Uint8Array.from(functions, ({ name, file }) => Number(test(name, file)));
  const holds = holding(paths, matches);
  const matched = sum(weights.map((weight, path) => weight * holds[path]));
  byId("matched").textContent = matched > 0 ? `${percent(matched, sum(weights))} matched` : "No match";
  return { functions: matches, paths: holds };
}
