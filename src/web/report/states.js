// Why a thread was where a sample found it, and how the page shows that.
import { make } from "./dom.js";
import { sum } from "./totals.js";
import { percent } from "./wording.js";
/** @import { Tags } from "./profile.js" */
/** @import { Split } from "./totals.js" */

/** `kStateNames` in profile/states.h. They are the layers of a report, and each is also the name of a colour. */
export const STATES = ["cpu", "run-queue", "gil", "lock", "io", "sleep", "wait", "idle", "unknown"];

/**
 * An index of `STATES`.
 * @param {Tags} tags
 */
export function stateOf(tags) {
  const state = STATES.indexOf(tags.get("state") ?? "");
  return state < 0 ? STATES.length - 1 : state;
}

/** @param {Tags} tags */
export function isIdle(tags) {
  return tags.get("state") === "idle";
}

/** @param {Tags} tags */
export function hasHolder(tags) {
  return tags.get("state") === "gil" || tags.get("state") === "lock";
}

/**
 * The states that have any weight, the heaviest first.
 * @param {Split} split
 */
export function rankedStates(split) {
  // Running sums leave rounding errors.
  const least = 1e-9 * sum(split);
  return [...split.keys()].filter((state) => split[state] > least).sort((a, b) => split[b] - split[a]);
}

/**
 * Such as "lock 60.0% · cpu 40.0%".
 * @param {Split} split
 */
export function statesText(split) {
  const parts = rankedStates(split).map((state) => `${STATES[state]} ${percent(split[state], sum(split))}`);
  return parts.join(" · ");
}

/**
 * A cell with the heaviest state's name, underlined by the shares of all.
 * @param {Split} split
 */
export function statesCell(split) {
  const ranked = rankedStates(split);
  if (ranked.length === 0) return make("td", "");
  const parts = ranked.map((state) => {
    const part = make("span", "");
    part.style.setProperty("--color", `var(--${STATES[state]})`);
    part.style.flexGrow = String(split[state] / split[ranked[0]]);
    return part;
  });
  const cell = make("td", "states", STATES[ranked[0]], make("span", "", ...parts));
  cell.title = statesText(split);
  return cell;
}
