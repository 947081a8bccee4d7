// Which samples of a report a view lets through: by thread, tag, time, request and blame.
import { hasHolder, isIdle } from "./states.js";
import { DURATION_PREFIX, valueChoices, varyingKeys } from "./tag_choices.js";
import { lanesOf, threadId } from "./threads.js";
import { rangeOfSlots, valuesInRange } from "./timeline.js";
import { containing, framesOfFunction } from "./totals.js";
import { memo } from "./memo.js";
/** @import { Call, Profile, Tags } from "./profile.js" */
/** @import { View } from "./view.js" */

// Further keys get no menu, and the toolbar says how many there are.
const MOST_TAG_MENUS = 16;

/** The bits that say why an entry is not shown. Each menu of a tag has a further one. Only a search sets the first two. */
export const HIDDEN = { byRange: 1, byFolding: 2, byThread: 4, asIdle: 8, byCall: 16, byBlame: 32, byFirstMenu: 64 };

/**
 * Whether the samples with these tags may be of that call. Slots are coarse in a long run, and an event loop serves many
 * requests at once, so the time alone does not tell.
 * @param {Tags} tags
 * @param {Call} call
 */
function mayBeOfCall(tags, { key, name, thread, length }) {
  // As `length_tag_value` in profile/call_log.cpp.
  const microseconds = Math.round(length / 1000);
  const step = 10 ** Math.max(0, String(microseconds).length - 2);
  const rounded = microseconds - (microseconds % step);
  const lengthText = rounded % 1000 === 0 ? `${rounded / 1000}ms` : `${rounded}us`;
  // The calls of a `--focus` function have no tag with their name.
  if (key === "function") {
    const isTimedAlike = [...tags].some(([other, value]) => other.startsWith(DURATION_PREFIX) && value === lengthText);
    return isTimedAlike && threadId(tags) === threadId(thread);
  }
  return (
    tags.get(key) === name && tags.get(DURATION_PREFIX + key) === lengthText && threadId(tags) === threadId(thread)
  );
}

export class Selector {
  #profile;

  /** @param {Profile} profile */
  constructor(profile) {
    this.#profile = profile;
    const { tagSets } = profile;
    this.lanes = lanesOf(profile);
    this.keys = varyingKeys(tagSets);
    const menuKeys = this.keys.filter((key) => !key.startsWith(DURATION_PREFIX));
    const bySet = this.weightsBySet(profile.weights);
    const weightOf = (/** @type {number[]} */ sets) => sets.reduce((total, set) => total + bySet[set], 0);
    this.menus = menuKeys
      .slice(0, MOST_TAG_MENUS)
      .map((key, at) => ({ key, bit: HIDDEN.byFirstMenu << at, choices: valueChoices(tagSets, key, weightOf) }));
    this.keysWithoutMenu = menuKeys.length - this.menus.length;
    this.canHideIdle = tagSets.some(isIdle) && !tagSets.every(isIdle);
    this.canBlame = !profile.isOfHolders && tagSets.some(hasHolder);
  }

  /** @param {Float64Array} weights By entry. */
  weightsBySet(weights) {
    const bySet = new Float64Array(this.#profile.tagSets.length);
    this.#profile.tagSetOf.forEach((set, entry) => (bySet[set] += weights[entry]));
    return bySet;
  }

  /** @param {View} view */
  select({ threads, where, idle, call, blame, waiter, range }) {
    const hiddenSets = this.#hiddenSets(threads, where, idle, call, blame && this.canBlame);
    return this.#selection(hiddenSets, blame ? waiter : -1, this.#timeSlice(range, call));
  }

  /**
   * The change of view that chooses these threads. Of a request only its time stays, to show what others did meanwhile.
   * @param {View} view
   * @param {string[]} threads
   */
  withThreads(view, threads) {
    return { threads, call: -1, range: this.select(view).range ?? view.range };
  }

  /** By tag set: the bits of `HIDDEN`. */
  #hiddenSets = memo(
    /** @type {(threads: string[], where: string[], idle: boolean, call: number, blame: boolean) => Int32Array} */
    (threads, where, idle, call, blame) => {
      const { tagSets, calls } = this.#profile;
      const hidden = new Int32Array(tagSets.length);
      /** @type {(bit: number, chosen: { sets: number[] }[]) => void} */
      const keepOnly = (bit, chosen) => {
        if (chosen.length > 0) hidden.forEach((bits, set) => (hidden[set] = bits | bit));
        for (const set of chosen.flatMap(({ sets }) => sets)) hidden[set] &= ~bit;
      };
      keepOnly(
        HIDDEN.byThread,
        this.lanes.filter(({ id }) => threads.includes(id)),
      );
      for (const { bit, choices } of this.menus) {
        keepOnly(
          bit,
          choices.filter((choice) => where.includes(choice.where)),
        );
      }
      tagSets.forEach((tags, set) => {
        if (calls[call] && !mayBeOfCall(tags, calls[call])) hidden[set] |= HIDDEN.byCall;
        if (blame && !hasHolder(tags)) hidden[set] |= HIDDEN.byBlame;
      });
      // If nothing but idle samples is left, these are shown whatever the switch says.
      const hidesIdle = !idle && tagSets.some((tags, set) => hidden[set] === 0 && !isIdle(tags));
      return hidden.map((bits, set) => bits | (hidesIdle && isIdle(tagSets[set]) ? HIDDEN.asIdle : 0));
    },
  );

  /** The range that counts, or null for the whole run, and each entry's part in it. */
  #timeSlice = memo((/** @type {number[]} */ chosenRange, /** @type {number} */ callIndex) => {
    const { timeline, weights, samples, calls } = this.#profile;
    const call = calls[callIndex];
    const range = timeline && call ? rangeOfSlots(timeline, call.start, call.start + call.length) : chosenRange;
    if (!timeline || !(range[0] < range[1])) return { range: null, weights, samples };
    const inside = valuesInRange(timeline, range, weights.length);
    return { range, weights: inside.weights, samples: samples && inside.samples };
  });

  #selection = memo(
    /**
     * @param {Int32Array} hiddenSets
     * @param {number} waiter
     * @param {{ range: number[] | null, weights: Float64Array, samples: Float64Array | null }} slice
     */
    (hiddenSets, waiter, slice) => {
      const { stacks, tagSetOf } = this.#profile;
      const waits = stacks.functions[waiter] && containing(stacks, framesOfFunction(stacks, waiter));
      const count = tagSetOf.length;
      const [hidden, entries] = [new Int32Array(count), new Int32Array(count)];
      const [weights, samples] = [new Float64Array(count), new Float64Array(count)];
      let shown = 0;
      for (let entry = 0; entry < count; ++entry) {
        hidden[entry] = hiddenSets[tagSetOf[entry]] | (waits && !waits[entry] ? HIDDEN.byBlame : 0);
        if (hidden[entry]) continue;
        weights[entry] = slice.weights[entry];
        samples[entry] = slice.samples ? slice.samples[entry] : 0;
        if (weights[entry] > 0 || samples[entry] > 0) entries[shown++] = entry;
      }
      return {
        hiddenSets,
        /** By entry: the bits of `HIDDEN`. */
        hidden,
        range: slice.range,
        /** By entry, also for the hidden ones. */
        weightsInRange: slice.weights,
        entries: entries.subarray(0, shown),
        weights,
        samples: slice.samples && samples,
      };
    },
  );
}

/** @typedef {ReturnType<Selector["select"]>} Selection */
