// The search box.
import { byId } from "./dom.js";
import { containing, sum } from "./totals.js";
import { percent } from "./wording.js";
/** @import { Func, Paths } from "./profile.js" */

/**
 * A test of whether a function's name or file contains the text in the box, or matches it as a regular expression.
 * Null if the box is empty.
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
    // A query such as `operator(` is not a regular expression, and is only searched for as text.
  }
  /** @param {string} text */
  const test = (text) => text.toLowerCase().includes(literal) || (pattern?.test(text) ?? false);
  return (name, file) => test(name) || test(file);
}

/**
 * Finds the matches, and shows the share of the weight whose stacks contain one. A stack with several counts once.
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
  const holds = containing(paths, matches);
  const matched = sum(weights.map((weight, path) => weight * holds[path]));
  byId("matched").textContent = matched > 0 ? `${percent(matched, sum(weights))} matched` : "No match";
  return { functions: matches, paths: holds };
}
