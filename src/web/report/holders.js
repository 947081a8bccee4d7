// The note above the source that says who kept the chosen function waiting, and leads there.
import { byId, make, makeButton } from "./dom.js";
import { changeDetector } from "./memo.js";
import { fullPlace } from "./profile.js";
import { mostRelevantFrame } from "./stacks.js";
import { hasHolder } from "./states.js";
import { sum } from "./totals.js";
import { NO_ZOOM } from "./view.js";
import { percent } from "./wording.js";
/** @import { ReportPage } from "./report_page.js" */
/** @import { Panel, Scene } from "./scene.js" */
/** @import { ViewStore } from "./view.js" */

const MOST_HOLDERS = 3;

// Of the function's time. A wait with less is not worth the room.
const LEAST_SHARE_OF_WAIT = 0.02;

/**
 * The chosen function's waits for the GIL and for locks, by what they were for and who held that. The heaviest first.
 * @param {ReportPage} page
 * @param {Scene} scene
 */
function waitsOf({ profile, selector }, { stacks, load, ofChosen }) {
  const bySet = selector.weightsBySet(load.weights.map((weight, entry) => weight * ofChosen.entries[entry]));
  /** @type {Map<string, { what: string, holder: number, line: number, weight: number }>} */
  const waits = new Map();
  profile.tagSets.forEach((tags, set) => {
    if (bySet[set] === 0 || !hasHolder(tags)) return;
    const what = tags.get("state") === "gil" ? "the GIL" : "a lock";
    const frame = mostRelevantFrame(stacks, profile.holders[set]);
    const [holder, line] = frame < 0 ? [-1, 0] : [stacks.frameFunction[frame], stacks.frameLine[frame]];
    const key = `${what} ${holder} ${line}`;
    waits.set(key, { what, holder, line, weight: (waits.get(key)?.weight ?? 0) + bySet[set] });
  });
  return [...waits.values()].sort((a, b) => b.weight - a.weight);
}

/**
 * @param {ReportPage} page
 * @param {ViewStore} store
 * @returns {Panel}
 */
export function holdersPanel(page, store) {
  const hasChanged = changeDetector();
  return {
    show(scene) {
      const { view, stacks, load, totals, chosen } = scene;
      if (!hasChanged(stacks, load, chosen)) return;
      const waits = page.selector.canBlame && !view.blame && chosen >= 0 ? waitsOf(page, scene) : [];
      const all = sum(totals.of(chosen).total);
      const notes = waits
        .filter(({ weight }) => weight >= LEAST_SHARE_OF_WAIT * all)
        .slice(0, MOST_HOLDERS)
        .map(({ what, holder, line, weight }) => {
          const start = `Waits ${percent(weight, all)} of its time for ${what}`;
          const func = stacks.functions[holder];
          if (!func) return make("li", "", `${start} whose holder is not known`);
          const link = makeButton(`${func.name} (${fullPlace({ ...func, file: func.shortPath, line })})`, () =>
            store.step({ blame: true, waiter: chosen, chosen: holder, ...NO_ZOOM }),
          );
          return make("li", "", `${start} held by `, link);
        });
      const isBlame = page.profile.isOfHolders || (view.blame && page.selector.canBlame);
      if (isBlame)
        notes.push(make("li", "", "These are the times and states of those who waited while this code ran."));
      byId("holders").replaceChildren(...notes);
    },
  };
}
