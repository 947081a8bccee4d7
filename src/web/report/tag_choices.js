// What the menus of tags offer.
import { groupBy, processLabel, threadLabel } from "./threads.js";
import { withCommas } from "./wording.js";
/** @import { Tags } from "./profile.js" */

/**
 * @typedef {object} Choice
 * @property {string} where As in `View.where`.
 * @property {string} label
 * @property {number[]} sets Indexes of `Profile.tagSets`.
 */

// The menu of threads stands for these keys.
const THREAD_KEYS = ["pid", "tid", "thread", "main_thread"];

/** These tags have a value for each length of a call, which is too many for a menu. */
export const DURATION_PREFIX = "duration.";

// The heaviest values of a key get a choice each. The others share one, under a value that no tag can have.
const MOST_VALUES = 200;
const OTHER_VALUES = "\0";

// In characters. A longer key or value is cut.
const LONGEST_TAG_TEXT = 120;

/** @param {string} text */
export function tagText(text) {
  const characters = [...text.slice(0, 2 * LONGEST_TAG_TEXT + 1)];
  return characters.length > LONGEST_TAG_TEXT ? `${characters.slice(0, LONGEST_TAG_TEXT).join("")}…` : text || '""';
}

/**
 * The keys that tell samples apart, by having several values or by being on only some samples. Sorted by name.
 * @param {Tags[]} tagSets
 */
export function varyingKeys(tagSets) {
  const keys = new Set(tagSets.flatMap((tags) => [...tags.keys()]));
  /** @param {string} key */
  const varies = (key) => tagSets.some((tags) => tags.get(key) !== tagSets[0].get(key));
  return [...keys].filter((key) => !THREAD_KEYS.includes(key) && varies(key)).sort();
}

/**
 * The name of the frame under which `View.group` puts the samples with these tags.
 * @param {Tags} tags
 * @param {string} key
 */
export function groupLabel(tags, key) {
  if (key === "thread") return threadLabel(tags);
  return key === "pid" ? processLabel(tags) : `${key}=${tags.get(key) ?? ""}`;
}

/**
 * The key's values from the heaviest down, and last the samples that lack the key.
 * @param {Tags[]} tagSets
 * @param {string} key
 * @param {(sets: number[]) => number} weightOf
 * @returns {Choice[]}
 */
export function valueChoices(tagSets, key, weightOf) {
  /** @type {(value: string, label: string, sets: number[]) => Choice} */
  const choice = (value, label, sets) => ({ where: `${key}=${value}`, label, sets });
  const groups = groupBy(tagSets.keys(), (set) => tagSets[set].get(key));
  const values = [...groups]
    .flatMap(([value, sets]) => (value === undefined ? [] : [{ value, sets, weight: weightOf(sets) }]))
    .sort((a, b) => b.weight - a.weight);
  const choices = values.slice(0, MOST_VALUES).map(({ value, sets }) => choice(value, tagText(value), sets));
  const others = values.slice(MOST_VALUES);
  if (others.length > 0) {
    const sets = others.flatMap((other) => other.sets);
    choices.push(choice(OTHER_VALUES, `(${withCommas(others.length)} more)`, sets));
  }
  const lacking = groups.get(undefined);
  if (lacking) choices.push(choice("", "(not set)", lacking));
  return choices;
}
