// What a search matches in the profile but the view hides.
import { HIDDEN } from "./selection.js";
import { containing } from "./totals.js";
import { NO_ZOOM, PLAIN_VIEW } from "./view.js";
/** @import { Profile } from "./profile.js" */
/** @import { Matches, Scene } from "./scene.js" */
/** @import { Selection } from "./selection.js" */
/** @import { View } from "./view.js" */

// An entry that lacks less than this share of its weight lacks it by rounding.
const LEAST_LACK = 1e-6;

/** @type {{ bits: number, words: string, reveal: Partial<View> }[]} */
const HIDING_PLACES = [
  { bits: HIDDEN.asIdle, words: "as idle", reveal: { idle: true } },
  { bits: HIDDEN.byThread, words: "in other threads", reveal: { threads: PLAIN_VIEW.threads } },
  { bits: ~(HIDDEN.byFirstMenu - 1), words: "by the menus", reveal: { where: PLAIN_VIEW.where } },
  { bits: HIDDEN.byRange | HIDDEN.byCall, words: "outside the range", reveal: { range: PLAIN_VIEW.range, call: -1 } },
  { bits: HIDDEN.byBlame, words: "by the blame", reveal: { blame: false, waiter: -1, ...NO_ZOOM } },
  { bits: HIDDEN.byFolding, words: "in folded libraries", reveal: { fold: false } },
];

/**
 * @param {Profile} profile
 * @param {Selection} selection
 * @param {Scene} scene
 * @param {Matches} matches
 * @returns {{ weight: number, places: string[], reveal: Partial<View> }} Each place completes "hidden ".
 */
export function hiddenMatches(profile, { hidden, weightsInRange }, { stacks, unfolded, load }, matches) {
  const beforeFolding = unfolded === stacks ? matches.entries : containing(unfolded, matches.frames);
  const asRecorded = profile.stacks === unfolded ? beforeFolding : containing(profile.stacks, matches.frames);
  let [weight, reasons] = [0, 0];
  profile.weights.forEach((whole, entry) => {
    const lack = whole - load.weights[entry] * matches.entries[entry];
    // Only the stacks of the view have the frames of holders and groups.
    const isMatch = asRecorded[entry] || (beforeFolding[entry] && !(hidden[entry] & HIDDEN.byBlame));
    if (!isMatch || lack <= LEAST_LACK * whole) return;
    weight += lack;
    reasons |= hidden[entry] | (weightsInRange[entry] < (1 - LEAST_LACK) * whole ? HIDDEN.byRange : 0);
    if (!matches.entries[entry]) reasons |= beforeFolding[entry] ? HIDDEN.byFolding : HIDDEN.byBlame;
  });
  const places = HIDING_PLACES.filter(({ bits }) => reasons & bits);
  return {
    weight,
    places: places.map(({ words }) => words),
    reveal: Object.assign({}, ...places.map(({ reveal }) => reveal)),
  };
}
