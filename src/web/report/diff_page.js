// The comparison of two versions: its figures and their wording. The file holds both as one profile, whose tag `side`
// tells them apart, and whose weights are means over the runs.
import { byId, make, makeName } from "./dom.js";
import { memo } from "./memo.js";
import { TableView } from "./table_view.js";
import { containing, splitOf } from "./totals.js";
import { NO_ZOOM } from "./view.js";
import { fixed, inUnits } from "./wording.js";
/** @import { FlameStyle } from "./flame_view.js" */
/** @import { Profile } from "./profile.js" */
/** @import { FigureColumn, Matches, Page, Panel, Scene } from "./scene.js" */
/** @import { Column } from "./table_view.js" */
/** @import { Split } from "./totals.js" */
/** @import { View, ViewStore } from "./view.js" */

// A frame that changed by this share of the earlier total gets the full colour. The scale does not follow the largest
// change, so that a comparison of two similar runs looks pale.
const FULL_CHANGE = 0.08;

// The layers.
const [BEFORE, AFTER] = [0, 1];

const DIFF_MEASURES = {
  share: { title: "Shares of the run, and their change in points", digits: 1, unit: "%" },
  time: { title: "Seconds a run", digits: 3, unit: " s" },
  memory: { title: "MiB kept in a run", digits: 1, unit: " MiB" },
};

/**
 * See formats/diff/page.cpp.
 * @typedef {object} Comparison
 * @property {string} verdict
 * @property {keyof typeof DIFF_MEASURES} by
 * @property {number} cause A function, or -1.
 * @property {number[]} margins By function: the uncertainty of its change. Empty if that is not known.
 * @property {{ name: string, verdict: string, markers: number[], before: number, after: number, cause: number,
 *   reason: string }[]} groups The worst first. `markers` are the functions in which its stacks are rooted.
 */

/** @param {ArrayLike<number>} split */
function growthOf(split) {
  return split[AFTER] - split[BEFORE];
}

/** @param {Split} split */
function newOrGone(split) {
  return split[BEFORE] === 0 ? "new" : split[AFTER] === 0 ? "gone" : "";
}

/** @param {string} word */
function badge(word) {
  return make("span", `badge ${word}`, word);
}

/** @implements {Page} */
export class DiffPage {
  command = "pystack-sample diff";
  unnumberedLines = "(lines that are gone, or not known)";
  firstView = {};
  heat = growthOf;
  #comparison;
  #load;

  /**
   * @param {Profile} profile
   * @param {Comparison} comparison
   */
  constructor(profile, comparison) {
    this.profile = profile;
    this.#comparison = comparison;
    this.pinned = comparison.cause;
    this.#load = {
      entries: Int32Array.from(profile.weights.keys()),
      weights: profile.weights.map((weight) => inUnits(weight, profile.measure)),
      layerOf: Uint8Array.from(profile.tagSetOf, (set) =>
        profile.tagSets[set].get("side") === "after" ? AFTER : BEFORE,
      ),
      layerCount: 2,
    };
    const whole = splitOf(this.#load);
    this.leastFullHeat = FULL_CHANGE * (whole[BEFORE] || whole[AFTER]);
    this.flameStyle = this.#flameStyle();
  }

  /** @param {ViewStore} store */
  makePanels(store) {
    const { verdict, groups } = this.#comparison;
    byId("verdict").append(badge(verdict));
    const widths = byId("widths", HTMLSelectElement);
    widths.addEventListener("change", () => store.step({ before: widths.value === "before" }));
    /** @type {Panel} */
    const widthsPanel = { show: ({ view }) => (widths.value = view.before ? "before" : "after") };
    return groups.length > 0 ? [widthsPanel, this.#verdictsPanel(store)] : [widthsPanel];
  }

  /** @param {View} view */
  samplesOf(view) {
    return { stacks: this.profile.stacks, load: this.#load, widths: this.#widthsOf(view.before ? BEFORE : AFTER) };
  }

  #widthsOf = memo((/** @type {number} */ side) =>
    this.#load.weights.map((weight, entry) => (this.#load.layerOf[entry] === side ? weight : 0)),
  );

  /** @type {Page["openingFunction"]} */
  openingFunction(_view, _stacks, _load, totals) {
    const ids = totals.keys();
    if (ids.includes(this.pinned)) return this.pinned;
    return ids.reduce((best, id) => (growthOf(totals.of(id).own) > growthOf(totals.of(best).own) ? id : best));
  }

  /** @type {Page["whyNoLines"]} */
  whyNoLines({ total }) {
    return total[AFTER] === 0
      ? "The later version has no samples in this function."
      : "The files have no lines for it.";
  }

  describeSamples() {
    return DIFF_MEASURES[this.#comparison.by].title;
  }

  /**
   * @param {Scene} scene
   * @param {Matches} matches
   */
  describeMatches({ view, unfolded, load }, matches) {
    const shown = splitOf(load, matches.entries);
    const all = view.fold ? splitOf(load, containing(unfolded, matches.frames)) : shown;
    if (all[BEFORE] + all[AFTER] === 0) return { text: "No match", reveal: null };
    const isFolded = shown[BEFORE] + shown[AFTER] < (1 - 1e-9) * (all[BEFORE] + all[AFTER]);
    const lacksWidth = all[view.before ? BEFORE : AFTER] === 0;
    const notes = [this.#course(all), newOrGone(all), isFolded ? "hidden in folded libraries" : ""];
    const reveal = { fold: view.fold && !isFolded, before: view.before !== lacksWidth };
    return { text: notes.filter(Boolean).join("; "), reveal: isFolded || lacksWidth ? reveal : null };
  }

  /** @param {number} value */
  #size(value) {
    return fixed(Math.abs(value), DIFF_MEASURES[this.#comparison.by].digits);
  }

  /** @param {number} value */
  #amount(value) {
    return this.#size(value) + DIFF_MEASURES[this.#comparison.by].unit;
  }

  /** @param {number} value */
  #change(value) {
    const size = this.#size(value);
    return Number(size) === 0 ? size : (value < 0 ? "−" : "+") + size;
  }

  /** @param {Split} split */
  #course(split) {
    return `${this.#amount(split[BEFORE])} before, ${this.#amount(split[AFTER])} after: ${this.#change(growthOf(split))}`;
  }

  /** @returns {FlameStyle} */
  #flameStyle() {
    return {
      aside: ({ tree, totals }, node) =>
        `${this.#change(growthOf(tree.splitOf(node)))} ${newOrGone(totals.of(node.id).total)}`,
      paint: ({ tree }, node) => {
        const growth = growthOf(tree.splitOf(node)) / this.leastFullHeat;
        return [growth > 0 ? "slower" : "faster", Math.min(1, Math.abs(growth))];
      },
      describe: ({ tree }, node) => [this.#course(tree.splitOf(node))],
      stripColors: [],
      legend: [
        { color: "slower", name: "Grew" },
        { color: "neutral", name: "The same" },
        { color: "faster", name: "Shrank" },
      ],
    };
  }

  /** @type {Page["badges"]} */
  badges(id, { total }) {
    const isCause = id === this.pinned && this.#comparison.verdict === "regressed";
    return [isCause ? "cause" : "", newOrGone(total)].filter(Boolean).map(badge);
  }

  /**
   * @param {"functions" | "lines" | "calls"} of
   * @returns {FigureColumn[]}
   */
  columns(of) {
    const { margins } = this.#comparison;
    /** @type {(title: string, field: "own" | "total") => FigureColumn} */
    const change = (title, field) => ({
      title,
      style: "short",
      key: (figures) => growthOf(figures[field]),
      cell: (figures, id) => {
        const growth = growthOf(figures[field]);
        const text = this.#change(growth);
        const isNoise = Number(this.#size(growth)) === 0 || (of === "functions" && Math.abs(growth) <= margins[id]);
        return make("td", isNoise ? "aside" : growth > 0 ? "slower" : "faster", text);
      },
    });
    /** @type {FigureColumn[]} */
    const sides = ["Before", "After"].map((title, side) => ({
      title,
      style: "short minor",
      key: ({ total }) => total[side],
      cell: ({ total }) => make("td", "", this.#amount(total[side])),
    }));
    if (of !== "functions") return [change("Change", "total"), ...sides];
    /** @type {FigureColumn} */
    const noise = {
      title: "Noise",
      style: "short",
      key: (_, id) => margins[id],
      cell: (_, id) => make("td", "aside", `± ${this.#size(margins[id])}`),
    };
    return [change("Change", "total"), ...(margins.length > 0 ? [noise] : []), change("Own", "own"), ...sides];
  }

  /**
   * @param {ViewStore} store
   * @returns {Panel}
   */
  #verdictsPanel(store) {
    const { groups } = this.#comparison;
    /** @type {Column[]} */
    const sides = /** @type {const} */ (["before", "after"]).map((side) => ({
      title: side === "before" ? "Before" : "After",
      style: "short minor",
      key: (row) => groups[row][side],
      cell: (row) => make("td", "", this.#amount(groups[row][side])),
    }));
    const table = new TableView(
      byId("verdicts"),
      [
        {
          title: "Verdict",
          style: "weight",
          key: (row) => -row,
          cell: (row) => make("td", "", badge(groups[row].verdict)),
        },
        ...sides,
        {
          title: "Group",
          style: "text",
          key: (row) => groups[row].name,
          cell: (row) => make("td", "", makeName(groups[row].name)),
        },
      ],
      (row) => store.step({ ...NO_ZOOM, zoom: groups[row].markers, chosen: groups[row].cause }, "group"),
    );
    byId("verdicts-tab").hidden = false;
    table.show([...groups.keys()]);
    return {
      show({ view }) {
        const row = groups.findIndex(({ markers }) => markers.every((id, depth) => view.zoom[depth] === id));
        table.mark(row, true);
        const reason = groups[row]?.reason;
        byId("verdict-reason").textContent = reason
          ? `${reason}. The other panels have the figures of the whole run.`
          : "";
      },
    };
  }
}
