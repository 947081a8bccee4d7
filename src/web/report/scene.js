// The figures of a view, from which the panels draw. Each is computed again only when what it depends on has changed.
import { frameTest } from "../patterns.js";
import { FlameTree } from "./flame_tree.js";
import { foldedStacks } from "./stacks.js";
import { containing, framesOfFunction, splitOf, totalsByKey } from "./totals.js";
import { memo } from "./memo.js";
import { pathOfZoom } from "./zoom.js";
/** @import { FlameNode } from "./flame_tree.js" */
/** @import { Profile, Stacks } from "./profile.js" */
/** @import { Figures, Load, Split, Totals } from "./totals.js" */
/** @import { View, ViewStore } from "./view.js" */

/**
 * @typedef {object} Matches
 * @property {Uint8Array} frames By frame: 1 if the search matches it.
 * @property {Uint8Array} functions By function: 1 if it matches any of its frames.
 * @property {Uint8Array} entries By entry: 1 if it matches any frame of its stack in this view.
 */

/**
 * @typedef {object} Scene
 * @property {View} view
 * @property {Stacks} unfolded
 * @property {Stacks} stacks
 * @property {Load} load What the view lets through.
 * @property {Float64Array} widths By entry.
 * @property {Split} whole
 * @property {Totals} totals By function.
 * @property {FlameTree} tree
 * @property {FlameNode} zoomed
 * @property {FlameNode | null} within The frame of the other orientation to whose samples the tree is limited.
 * @property {Matches | null} matches
 * @property {number} chosen The function whose source is shown, or -1.
 * @property {{ frames: Uint8Array, entries: Uint8Array }} ofChosen 1 for each of its frames, and each entry that has one.
 */

/**
 * A column of figures, for functions, lines or calls.
 * @typedef {object} FigureColumn
 * @property {string} title
 * @property {string} style The class of its heading, which gives it its width.
 * @property {(figures: Figures, id: number) => number} key `id` is the function, in the table of functions.
 * @property {(figures: Figures, id: number, scene: Scene) => HTMLTableCellElement} cell
 */

/** @typedef {{ show: (scene: Scene) => void }} Panel */

/**
 * All in which a report and a comparison differ.
 * @typedef {object} Page
 * @property {Profile} profile
 * @property {Partial<View>} firstView
 * @property {(view: View) => { stacks: Stacks, load: Load, widths: Float64Array }} samplesOf
 * @property {(view: View, stacks: Stacks, load: Load, totals: Totals) => number} openingFunction Until the user chooses.
 * @property {(scene: Scene) => string} describeSamples
 * @property {(scene: Scene, matches: Matches) => { text: string, reveal: Partial<View> | null }} describeMatches
 *   `reveal` brings the matches that the view hides into it.
 * @property {import("./flame_view.js").FlameStyle} flameStyle
 * @property {(of: "functions" | "lines" | "calls") => FigureColumn[]} columns The first is the usual order.
 * @property {(id: number, figures: Figures, scene: Scene) => Node[]} badges What stands before the name of a function.
 * @property {number} pinned The function that is first in the usual order, or -1.
 * @property {(split: Split) => number} heat Of a line. Below zero, the line has become faster.
 * @property {number} leastFullHeat No line with less gets the full colour.
 * @property {string} unnumberedLines What to call the lines that have no number.
 * @property {(figures: Figures) => string} whyNoLines Of a function.
 * @property {string} command That made the page.
 * @property {(store: ViewStore) => Panel[]} makePanels Those that the other kind of page lacks.
 */

/**
 * @param {Page} page
 * @returns {(view: View) => Scene}
 */
export function sceneMaker(page) {
  const fold = memo(foldedStacks);
  const wholeOf = memo(splitOf);
  const totalsOf = memo((/** @type {Stacks} */ stacks, /** @type {Load} */ load) =>
    totalsByKey(stacks, load, stacks.frameFunction, stacks.functions.length),
  );
  const treeOf = memo(
    /**
     * @param {Stacks} stacks
     * @param {Float64Array} widths
     * @param {Load} load
     * @param {boolean} inverted
     * @param {number[]} otherZoom
     * @returns {[FlameTree, FlameNode | null]}
     */
    (stacks, widths, load, inverted, otherZoom) => {
      const other = otherZoom.length > 0 ? new FlameTree(stacks, widths, load, !inverted, load.entries) : null;
      const within = other?.nodeAt(pathOfZoom(otherZoom, stacks, !inverted));
      const entries = other && within ? other.entriesOf(within) : load.entries;
      return [new FlameTree(stacks, widths, load, inverted, entries), within?.parent ? within : null];
    },
  );
  const matchesOf = memo((/** @type {Stacks} */ stacks, /** @type {string} */ query) => {
    if (!query) return null;
    const { frameFunction, frameLine } = stacks;
    const test = frameTest(query, stacks.functions);
    const frames = Uint8Array.from(frameFunction, (id, frame) => Number(test(id, frameLine[frame])));
    const functions = new Uint8Array(stacks.functions.length);
    frames.forEach((matches, frame) => (functions[frameFunction[frame]] |= matches));
    return { frames, functions, entries: containing(stacks, frames) };
  });
  const marksOf = memo((/** @type {Stacks} */ stacks, /** @type {number} */ id) => {
    const frames = framesOfFunction(stacks, id);
    return { frames, entries: containing(stacks, frames) };
  });

  return (view) => {
    const { stacks: unfolded, load, widths } = page.samplesOf(view);
    const stacks = view.fold ? fold(unfolded) : unfolded;
    const totals = totalsOf(stacks, load);
    const [zoom, otherZoom] = view.inverted ? [view.invertedZoom, view.zoom] : [view.zoom, view.invertedZoom];
    const [tree, within] = treeOf(stacks, widths, load, view.inverted, otherZoom);
    const isChoiceInView = view.chosen >= 0 && totals.of(view.chosen).total.some((weight) => weight > 0);
    const chosen = isChoiceInView ? view.chosen : page.openingFunction(view, stacks, load, totals);
    return {
      view,
      unfolded,
      stacks,
      load,
      widths,
      whole: wholeOf(load),
      totals,
      tree,
      zoomed: tree.nodeAt(pathOfZoom(zoom, stacks, view.inverted)),
      within,
      matches: matchesOf(stacks, view.search.trim()),
      chosen,
      ofChosen: marksOf(stacks, chosen),
    };
  };
}
