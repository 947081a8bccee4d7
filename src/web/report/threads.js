// The threads and processes that the tag sets name.
import { isIdle } from "./states.js";
/** @import { Profile, Tags } from "./profile.js" */

export const NO_THREAD = "Threads not told apart";

/**
 * A thread, or all those of a process.
 * @typedef {object} Lane
 * @property {string} id As in `View.threads`.
 * @property {string} label
 * @property {number[]} sets Indexes of `Profile.tagSets`.
 * @property {string} process The label of its process, if there are several.
 * @property {boolean} isProcess
 */

/**
 * @template Item, Key
 * @param {Iterable<Item>} items
 * @param {(item: Item) => Key} keyOf
 */
export function groupBy(items, keyOf) {
  /** @type {Map<Key, Item[]>} */
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}

/** @param {Tags} tags */
export function processId(tags) {
  return tags.get("pid") ?? "0";
}

/** @param {Tags} tags */
export function threadId(tags) {
  return `${processId(tags)}.${tags.get("tid") ?? 0}.${tags.get("thread") ?? ""}`;
}

/** @param {Tags} tags */
export function processLabel(tags) {
  return tags.has("pid") ? `Process ${processId(tags)}` : "Unknown process";
}

/** @param {Tags} tags */
export function threadLabel(tags) {
  const name = tags.get("thread");
  return tags.has("tid") ? `${name ?? "Thread"} (${tags.get("tid")})` : (name ?? NO_THREAD);
}

/**
 * Each process with its threads: the main thread first, and those that are only idle last. A lone process has no lane.
 * @param {Profile} profile
 * @returns {Lane[]}
 */
export function lanesOf({ tagSets }) {
  const threads = [...groupBy(tagSets.keys(), (set) => threadId(tagSets[set]))].map(([id, sets]) => ({
    id,
    sets,
    tags: tagSets[sets[0]],
    idles: Number(sets.every((set) => isIdle(tagSets[set]))),
    isMain: Number(sets.some((set) => tagSets[set].get("main_thread") === "true")),
  }));
  const processes = [...groupBy(threads, ({ tags }) => processId(tags))].sort(([a], [b]) => Number(a) - Number(b));
  return processes.flatMap(([pid, members]) => {
    const process = processes.length > 1 ? processLabel(members[0].tags) : "";
    members.sort(
      (a, b) => a.idles - b.idles || b.isMain - a.isMain || Number(a.tags.get("tid")) - Number(b.tags.get("tid")),
    );
    const lanes = members.map(({ id, sets, tags, idles }) => {
      return { id, sets, label: threadLabel(tags) + (idles ? ", idle" : ""), process, isProcess: false };
    });
    const whole = { id: pid, sets: members.flatMap(({ sets }) => sets), label: process, process, isProcess: true };
    return process ? [whole, ...lanes] : lanes;
  });
}
