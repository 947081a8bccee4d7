// The forms that a view can give to the stacks. Functions and frames keep their ids in all of them.
import { ORIGIN } from "./profile.js";
/** @import { Profile, Stacks } from "./profile.js" */

/**
 * @param {Stacks} stacks
 * @param {number} entry
 */
export function framesOf({ starts, frames }, entry) {
  return frames.subarray(starts[entry], starts[entry + 1]);
}

/**
 * The same stacks, with a further function and a frame of it for each name. These frames come last.
 * @param {Stacks} stacks
 * @param {string[]} names
 * @param {number} origin
 * @returns {Stacks}
 */
function withLabels(stacks, names, origin) {
  const { functions, frameFunction, frameLine } = stacks;
  return {
    ...stacks,
    functions: functions.concat(names.map((name) => ({ name, file: "", shortPath: "", line: 0, origin }))),
    frameFunction: Int32Array.from([...frameFunction, ...names.map((_, at) => functions.length + at)]),
    frameLine: Int32Array.from([...frameLine, ...names.map(() => 0)]),
  };
}

/**
 * Each entry gets the stack of its holder.
 * @param {Profile} profile
 * @returns {Stacks}
 */
export function blamedStacks({ stacks, holders, tagSetOf }) {
  const known = holders.map((frames) => (frames.length > 0 ? frames : [stacks.frameLine.length]));
  const starts = new Int32Array(stacks.starts.length);
  tagSetOf.forEach((set, entry) => (starts[entry + 1] = starts[entry] + known[set].length));
  const frames = new Int32Array(starts[tagSetOf.length]);
  tagSetOf.forEach((set, entry) => frames.set(known[set], starts[entry]));
  return { ...withLabels(stacks, ["<holder not known>"], ORIGIN.marker), starts, frames };
}

/**
 * @param {Stacks} stacks
 * @param {number[]} tagSetOf By entry.
 * @param {string[]} labels By tag set: the name of the frame in which its stacks are rooted.
 * @returns {Stacks}
 */
export function groupedStacks(stacks, tagSetOf, labels) {
  const roots = new Map([...new Set(labels)].map((label, at) => [label, stacks.frameLine.length + at]));
  const rootOfSet = labels.map((label) => roots.get(label) ?? 0);
  const [oldStarts, oldFrames] = [stacks.starts, stacks.frames];
  const starts = oldStarts.map((start, entry) => start + entry);
  const frames = new Int32Array(starts[tagSetOf.length]);
  for (let entry = 0, size = 0; entry < tagSetOf.length; ++entry) {
    frames[size++] = rootOfSet[tagSetOf[entry]];
    for (let at = oldStarts[entry], end = oldStarts[entry + 1]; at < end; ++at) frames[size++] = oldFrames[at];
  }
  return { ...withLabels(stacks, [...roots.keys()], ORIGIN.group), starts, frames, isRooted: true };
}

/** @param {number} origin */
function isOfLibrary(origin) {
  return origin === ORIGIN.package || origin === ORIGIN.stdlib;
}

/**
 * Folding cuts consecutive library frames down to the outermost, which is the function that the user's code called.
 * Native frames below a library frame go too.
 * @param {number} origin
 * @param {number} callerOrigin Of the last frame that was kept.
 */
function isFoldedAway(origin, callerOrigin) {
  return isOfLibrary(callerOrigin) && (isOfLibrary(origin) || origin === ORIGIN.native);
}

/**
 * The places in a call path that folding keeps.
 * @param {Stacks} stacks
 * @param {number[]} path Of functions, outermost first.
 */
export function placesAfterFolding({ functions }, path) {
  let callerOrigin = ORIGIN.user;
  return [...path.keys()].filter((place) => {
    const origin = functions[path[place]]?.origin;
    if (isFoldedAway(origin, callerOrigin)) return false;
    callerOrigin = origin;
    return true;
  });
}

/**
 * @param {Stacks} stacks
 * @returns {Stacks}
 */
export function foldedStacks(stacks) {
  const { functions, frameFunction } = stacks;
  const opensLibrary = frameFunction.map((id) => Number(isOfLibrary(functions[id].origin)));
  const mayGo = frameFunction.map((id) => Number(isFoldedAway(functions[id].origin, ORIGIN.package)));
  const folded = new Uint8Array(functions.length);
  const [oldStarts, oldFrames] = [stacks.starts, stacks.frames];
  const [starts, frames] = [new Int32Array(oldStarts.length), new Int32Array(oldFrames.length)];
  for (let entry = 0, size = 0; entry + 1 < starts.length; ++entry) {
    for (let at = oldStarts[entry], end = oldStarts[entry + 1], isInLibrary = 0; at < end; ++at) {
      const frame = oldFrames[at];
      if (isInLibrary && mayGo[frame]) {
        folded[frameFunction[frames[size - 1]]] = 1;
      } else {
        frames[size++] = frame;
        isInLibrary = opensLibrary[frame];
      }
    }
    starts[entry + 1] = size;
  }
  return { ...stacks, starts, frames, folded };
}

/**
 * The frame that best explains a stack: the innermost of the user's code, or else of any code. -1 if it has none.
 * @param {Stacks} stacks
 * @param {ArrayLike<number>} frames The stack is the part from `start` to just before `end`.
 */
export function mostRelevantFrame({ functions, frameFunction }, frames, start = 0, end = frames.length) {
  let innermost = -1;
  for (let at = end - 1; at >= start; --at) {
    const { origin } = functions[frameFunction[frames[at]]];
    if (origin === ORIGIN.user) return frames[at];
    if (innermost < 0 && origin < ORIGIN.marker) innermost = frames[at];
  }
  return innermost;
}
