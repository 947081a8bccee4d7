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
 * @param {Stacks} stacks
 * @param {(entry: number) => ArrayLike<number>[]} partsOf The new frames of an entry, in pieces.
 * @returns {Stacks}
 */
function withFrames(stacks, partsOf) {
  const parts = Array.from({ length: stacks.starts.length - 1 }, (_, entry) => partsOf(entry));
  const starts = new Int32Array(stacks.starts.length);
  parts.forEach((pieces, entry) => (starts[entry + 1] = pieces.reduce((end, { length }) => end + length, starts[entry])));
  const frames = new Int32Array(starts[parts.length]);
  let size = 0;
  for (const piece of parts.flat()) {
    frames.set(piece, size);
    size += piece.length;
  }
  return { ...stacks, starts, frames };
}

/**
 * Each entry gets the stack of its holder.
 * @param {Profile} profile
 */
export function blamedStacks({ stacks, holders, tagSetOf }) {
  const unknown = [stacks.frameLine.length];
  return withFrames(withLabels(stacks, ["<holder not known>"], ORIGIN.marker), (entry) => {
    const holder = holders[tagSetOf[entry]];
    return [holder.length > 0 ? holder : unknown];
  });
}

/**
 * @param {Stacks} stacks
 * @param {number[]} tagSetOf By entry.
 * @param {string[]} labels By tag set: the name of the frame in which its stacks are rooted.
 * @returns {Stacks}
 */
export function groupedStacks(stacks, tagSetOf, labels) {
  const roots = new Map([...new Set(labels)].map((label, at) => [label, [stacks.frameLine.length + at]]));
  const grouped = withFrames(withLabels(stacks, [...roots.keys()], ORIGIN.group), (entry) => [
    roots.get(labels[tagSetOf[entry]]) ?? [],
    framesOf(stacks, entry),
  ]);
  return { ...grouped, isRooted: true };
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
  const origins = frameFunction.map((id) => functions[id].origin);
  const folded = new Uint8Array(functions.length);
  const starts = new Int32Array(stacks.starts.length);
  const frames = new Int32Array(stacks.frames.length);
  let size = 0;
  for (let entry = 0; entry + 1 < starts.length; ++entry) {
    for (let at = stacks.starts[entry], end = stacks.starts[entry + 1]; at < end; ++at) {
      const frame = stacks.frames[at];
      if (size > starts[entry] && isFoldedAway(origins[frame], origins[frames[size - 1]])) {
        folded[frameFunction[frames[size - 1]]] = 1;
      } else {
        frames[size++] = frame;
      }
    }
    starts[entry + 1] = size;
  }
  return { ...stacks, starts, frames, folded };
}

/**
 * The frame that best explains a stack: the innermost of the user's code, or else of any code. -1 if it has none.
 * @param {Stacks} stacks
 * @param {ArrayLike<number>} frames
 */
export function mostRelevantFrame({ functions, frameFunction }, frames) {
  let innermost = -1;
  for (let at = frames.length - 1; at >= 0; --at) {
    const { origin } = functions[frameFunction[frames[at]]];
    if (origin === ORIGIN.user) return frames[at];
    if (innermost < 0 && origin < ORIGIN.marker) innermost = frames[at];
  }
  return innermost;
}
