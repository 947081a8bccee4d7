// The comparison of two profiles, which the file holds as one profile with the threads "before" and "after".
import { byId, make } from "./dom.js";
import { FlameTree } from "./flame_tree.js";
import { FlameView } from "./flame_view.js";
import { functionPaths } from "./profile.js";
import { runSearch, searchTest } from "./search.js";
import { TableView, textCell } from "./table_view.js";
import { showLegend } from "./theme.js";
import { sum } from "./totals.js";
import { duration, inUnits } from "./wording.js";
/** @import { FlameNode } from "./flame_tree.js" */
/** @import { Profile } from "./profile.js" */
/** @import { Column } from "./table_view.js" */

// A frame that changed by this share of the earlier total gets the full colour. The scale does not follow the largest
// change, so that a comparison of two similar runs looks pale.
const FULL_CHANGE = 0.08;

/**
 * See `DiffPage` in formats/diff/page.h.
 * @typedef {object} Comparison
 * @property {string} verdict
 * @property {boolean} byTime Whether the rows and the profile's weights are in seconds. Otherwise they are in percent.
 * @property {{ name: string, file: string, before: number, after: number, margin: number | null }[]} rows
 *   The margin is the uncertainty of the change, or null if it is not known.
 */

export class DiffPage {
  #fold = byId("fold", HTMLInputElement);
  #invert = byId("invert", HTMLInputElement);
  #widths = byId("widths", HTMLSelectElement);
  #profile;
  #comparison;
  #before;
  #after;
  #paths;
  #tree;
  #flames;
  #table;
  /** @type {Uint8Array | null} */
  #matches = null;

  /**
   * @param {Profile} profile
   * @param {Comparison} comparison
   */
  constructor(profile, comparison) {
    this.#profile = profile;
    this.#comparison = comparison;
    /** @param {"before" | "after"} name */
    const side = (name) =>
      profile.weights.map((weight, entry) =>
        profile.tagSets[profile.tagSetOf[entry]].get("thread") === name ? inUnits(weight, profile.measure) : 0,
      );
    this.#before = side("before");
    this.#after = side("after");
    this.#paths = functionPaths(profile, false);
    this.#tree = this.#makeTree();

    Object.assign(byId("verdict"), { hidden: false, className: comparison.verdict, textContent: comparison.verdict });
    byId("shown").textContent = comparison.byTime ? "Seconds a run" : "Shares of the run";
    showLegend([
      { color: "slower", name: "Grew" },
      { color: "neutral", name: "The same" },
      { color: "faster", name: "Shrank" },
    ]);
    const { rows } = comparison;
    const { functions } = profile;
    /** @type {(a: { name: string, file: string }) => (b: { name: string, file: string }) => boolean} */
    const sameAs = (a) => (b) => a.name === b.name && a.file === b.file;
    /** @type {(id: number, row: number) => void} */
    const choose = (id, row) => {
      this.#table.mark(row);
      this.#flames.highlight(this.#matches, id);
    };
    this.#table = new TableView(this.#columns(), 0, (row) => choose(functions.findIndex(sameAs(rows[row])), row));
    this.#flames = new FlameView(this.#tree, this.#flameStyle(), (id) =>
      choose(id, rows.findIndex(sameAs(functions[id]))),
    );

    this.#widths.addEventListener("change", () => this.#refresh(true));
    this.#invert.addEventListener("change", () => this.#refresh(false));
    this.#fold.addEventListener("change", () => {
      this.#paths = functionPaths(profile, this.#fold.checked);
      this.#refresh(false);
    });
    byId("search").addEventListener("input", () => this.#search());
    this.#search();
  }

  #weights() {
    return this.#widths.value === "before" ? this.#before : this.#after;
  }

  #makeTree() {
    return new FlameTree(this.#paths, this.#weights(), this.#profile.functions.length, this.#invert.checked);
  }

  /** @param {boolean} keepZoom */
  #refresh(keepZoom) {
    this.#tree = this.#makeTree();
    this.#flames.show(this.#tree, keepZoom);
    this.#search();
  }

  #search() {
    this.#matches = runSearch(this.#profile.functions, this.#paths, this.#weights())?.functions ?? null;
    this.#flames.highlight(this.#matches, -1);
    const { rows } = this.#comparison;
    const test = searchTest();
    this.#table.show([...rows.keys()].filter((row) => !test || test(rows[row].name, rows[row].file)));
  }

  /** @param {number} value */
  #amount(value) {
    return this.#comparison.byTime ? duration(value) : `${value.toFixed(1)}%`;
  }

  /** @param {number} value */
  #size(value) {
    return this.#comparison.byTime ? duration(value) : `${value.toFixed(1)} points`;
  }

  /** @param {number} value */
  #change(value) {
    const size = this.#size(Math.abs(value));
    return parseFloat(size) === 0 ? size : (value < 0 ? "−" : "+") + size;
  }

  /** @returns {import("./flame_view.js").FlameStyle} */
  #flameStyle() {
    const { functions } = this.#profile;
    const fullChange = FULL_CHANGE * (sum(this.#before) || sum(this.#after));
    /** @param {FlameNode} node */
    const sides = (node) => [this.#before, this.#after].map((weights) => this.#tree.total(node, weights));
    /** @param {FlameNode} node */
    const change = (node) => sides(node).reduce((before, after) => after - before);
    return {
      label: (node) => [
        functions[node.id].name + (this.#paths.folded[node.id] ? " ⋯" : ""),
        this.#change(change(node)),
      ],
      paint: (node) => {
        const growth = change(node) / fullChange;
        return [growth > 0 ? "slower" : "faster", Math.min(1, Math.abs(growth))];
      },
      describe: (node) => {
        const [before, after] = sides(node);
        const { name, file } = functions[node.id] ?? { name: "all", file: "" };
        return [
          name,
          file,
          `${this.#amount(before)} before, ${this.#amount(after)} after: ${this.#change(after - before)}`,
        ];
      },
    };
  }

  /** @returns {Column[]} */
  #columns() {
    const { rows } = this.#comparison;
    const shortPaths = new Map(this.#profile.functions.map(({ file, shortPath }) => [file, shortPath]));
    const place = (/** @type {number} */ row) => shortPaths.get(rows[row].file) ?? rows[row].file;
    const change = (/** @type {number} */ row) => rows[row].after - rows[row].before;
    const margin = (/** @type {number} */ row) => rows[row].margin ?? Infinity;
    /** @param {number} row */
    const classOf = (row) => (Math.abs(change(row)) <= margin(row) ? "aside" : change(row) > 0 ? "slower" : "faster");
    /** @type {(title: string, field: "before" | "after") => Column} */
    const side = (title, field) => ({
      title,
      kind: "number",
      key: (row) => rows[row][field],
      cell: (row) => make("td", "", this.#amount(rows[row][field])),
    });
    return [
      { title: "Change", kind: "number", key: change, cell: (row) => make("td", classOf(row), this.#change(change(row))) },
      {
        title: "Noise",
        kind: "number",
        key: margin,
        cell: (row) => make("td", "aside", margin(row) < Infinity ? `± ${this.#size(margin(row))}` : "unknown"),
      },
      side("Before", "before"),
      side("After", "after"),
      {
        title: "Function",
        kind: "text",
        key: (row) => rows[row].name.toLowerCase(),
        cell: (row) => textCell(rows[row].name, rows[row].name),
      },
      {
        title: "Where",
        kind: "text",
        key: (row) => place(row).toLowerCase(),
        cell: (row) => textCell(rows[row].file, make("span", "aside", place(row))),
      },
    ];
  }
}
