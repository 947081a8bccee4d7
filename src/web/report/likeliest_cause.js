// The function on which a report opens.
import { mostRelevantFrame } from "./stacks.js";
import { STATES, hasHolder, stateOf } from "./states.js";
import { splitOf, sum } from "./totals.js";
/** @import { Profile, Stacks } from "./profile.js" */
/** @import { Load, Totals } from "./totals.js" */

const RUNNING_STATES = [STATES.indexOf("cpu"), STATES.indexOf("run-queue")];

// With more than this much weight for each second, the view has several threads.
const SEVERAL_THREADS = 1.2;

/**
 * The function with the most weight, where a sample counts for the user's innermost code, and a wait for the GIL or a
 * lock for its holder. While some thread computes, those that sleep or wait for input beside it are not what takes the
 * time: formats/text/causes.cpp judges alike.
 * @param {Profile} profile
 * @param {Stacks} stacks
 * @param {Load} load
 * @param {Totals} totals By function.
 * @param {boolean} areOfHolders Whether the stacks are the holders' already.
 * @param {number} length Of the time in view, or 0.
 * @returns {number} -1 if there is none.
 */
export function likeliestCause({ tagSets, tagSetOf, holders }, stacks, load, totals, areOfHolders, length) {
  const whole = splitOf(load);
  const running = RUNNING_STATES.reduce((weight, state) => weight + whole[state], 0);
  const computes = length > 0 && sum(whole) > SEVERAL_THREADS * length && 2 * running >= length;
  const counts = tagSets.map((tags) => !computes || RUNNING_STATES.includes(stateOf(tags)) || hasHolder(tags));
  // A holder does not count if it is in a thread that the view hides.
  const blamed = holders.map((holder) => {
    const frame = areOfHolders ? -1 : mostRelevantFrame(stacks, holder);
    return frame >= 0 && sum(totals.of(stacks.frameFunction[frame]).total) > 0 ? frame : -1;
  });
  const heats = new Float64Array(stacks.functions.length);
  const { starts, frames, frameFunction } = stacks;
  for (let at = 0; at < load.entries.length; ++at) {
    const entry = load.entries[at];
    const set = tagSetOf[entry];
    if (!counts[set]) continue;
    const frame = blamed[set] >= 0 ? blamed[set] : mostRelevantFrame(stacks, frames, starts[entry], starts[entry + 1]);
    if (frame >= 0) heats[frameFunction[frame]] += load.weights[entry];
  }
  return heats.reduce((best, heat, id) => (heat > (heats[best] ?? 0) ? id : best), -1);
}
