// What the menus of the toolbar offer. Each choice is a list of tag sets, whether it stands for a thread or a tag's value.
import { withCommas } from "./wording.js";
/** @import { Tags } from "./profile.js" */

/**
 * @typedef {object} Choice
 * @property {string} label
 * @property {number[]} sets Indexes of `Profile.tagSets`.
 * @property {string} [heading] Neighbours with the same heading are listed under it.
 */

// The menu of threads stands for these keys. Any other key gets a menu of its own.
const THREAD_KEYS = ["pid", "tid", "thread", "main_thread"];

// These tags have a value for each length of a call, which is too many for a menu.
const DURATION_PREFIX = "duration.";

// The heaviest values of a key get a choice each, and the others share one.
const MOST_VALUES = 200;

// In characters. A longer key or value is cut.
const LONGEST_TAG_TEXT = 120;

/**
 * @template Item, Key
 * @param {Iterable<Item>} items
 * @param {(item: Item) => Key} keyOf
 */
function groupBy(items, keyOf) {
  /** @type {Map<Key, Item[]>} */
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}

/** @param {string} text */
export function tagText(text) {
  const characters = [...text.slice(0, 2 * LONGEST_TAG_TEXT + 1)];
  return characters.length > LONGEST_TAG_TEXT ? `${characters.slice(0, LONGEST_TAG_TEXT).join("")}…` : text || '""';
}

/** @param {Tags} tags */
export function isIdle(tags) {
  return tags.get("state") === "idle";
}

/**
 * The threads that the tag sets name. A thread has several tag sets if its samples differ in another tag.
 * @param {Tags[]} tagSets
 */
export function threadsOf(tagSets) {
  /** @param {{ pid: number, tid: number, name: string }} thread */
  const keyOf = ({ pid, tid, name }) => `${pid} ${tid} ${name}`;
  const ids = tagSets.map((tags) => ({
    pid: Number(tags.get("pid") ?? 0),
    tid: Number(tags.get("tid") ?? 0),
    name: tags.get("thread") ?? "",
  }));
  return [...groupBy(tagSets.keys(), (set) => keyOf(ids[set])).values()].map((sets) => ({
    ...ids[sets[0]],
    sets,
    isIdle: sets.every((set) => isIdle(tagSets[set])),
    isMain: sets.some((set) => tagSets[set].get("main_thread") === "true"),
  }));
}

/**
 * Everything first, then each process with its threads: the main thread first, and the idle ones last.
 * @param {ReturnType<typeof threadsOf>} threads
 */
export function threadChoices(threads) {
  /** @param {typeof threads} some */
  const setsOf = (some) => some.flatMap(({ sets }) => sets);
  const processes = groupBy(threads, ({ pid }) => pid);
  const several = processes.size > 1;
  const all = several ? `All ${withCommas(processes.size)} processes` : `All ${withCommas(threads.length)} threads`;
  /** @type {Choice[]} */
  const choices = threads.length === 1 ? [] : [{ label: all, sets: setsOf(threads) }];
  for (const [pid, members] of [...processes].sort(([a], [b]) => a - b)) {
    const heading = several ? (pid ? `Process ${pid}` : "Unknown process") : undefined;
    if (heading) choices.push({ label: `${heading}, all threads`, sets: setsOf(members), heading });
    members.sort((a, b) => Number(a.isIdle) - Number(b.isIdle) || Number(b.isMain) - Number(a.isMain) || a.tid - b.tid);
    for (const { name, tid, sets, isIdle: onlyIdles } of members) {
      const label = tid ? `${name || "Thread"} (${tid})` : name || "Threads not told apart";
      choices.push({ label: onlyIdles ? `${label}, idle` : label, sets, heading });
    }
  }
  return choices;
}

/**
 * The keys that tell samples apart, by having several values or by being on only some samples. Sorted by name.
 * @param {Tags[]} tagSets
 */
export function varyingKeys(tagSets) {
  const keys = new Set(tagSets.flatMap((tags) => [...tags.keys()]));
  /** @param {string} key */
  const varies = (key) => tagSets.some((tags) => tags.get(key) !== tagSets[0].get(key));
  return [...keys].filter((key) => !THREAD_KEYS.includes(key) && !key.startsWith(DURATION_PREFIX) && varies(key)).sort();
}

/**
 * Everything first, then the key's values from the heaviest down, and last the samples that lack the key.
 * @param {Tags[]} tagSets
 * @param {string} key
 * @param {(sets: number[]) => number} weightOf
 * @returns {Choice[]}
 */
export function valueChoices(tagSets, key, weightOf) {
  const groups = groupBy(tagSets.keys(), (set) => tagSets[set].get(key));
  const values = [...groups]
    .flatMap(([value, sets]) => (value === undefined ? [] : [{ value, sets, weight: weightOf(sets) }]))
    .sort((a, b) => b.weight - a.weight);
  const choices = values.slice(0, MOST_VALUES).map(({ value, sets }) => ({ label: tagText(value), sets }));
  const others = values.slice(MOST_VALUES);
  if (others.length > 0) {
    choices.push({ label: `(${withCommas(others.length)} more)`, sets: others.flatMap(({ sets }) => sets) });
  }
  const lacking = groups.get(undefined);
  if (lacking) choices.push({ label: "(not set)", sets: lacking });
  return [{ label: "All", sets: [...tagSets.keys()] }, ...choices];
}
