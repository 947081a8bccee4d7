// The table of all functions, and those of the chosen function's callers and callees.
import { byId, make, makeName } from "./dom.js";
import { ORIGIN, fullPlace, shortPlace } from "./profile.js";
import { TableView } from "./table_view.js";
import { Totals, neighbourTotals, sum } from "./totals.js";
import { changeDetector } from "./memo.js";
import { counted } from "./wording.js";
/** @import { Page, Scene } from "./scene.js" */
/** @import { Column } from "./table_view.js" */
/** @import { ViewStore } from "./view.js" */

/** A table whose rows are functions. */
class FunctionTable {
  // The table has no rows, and so reads neither of these, before `show` has set them.
  #scene = /** @type {Scene} */ ({});
  #totals = new Totals(0, 0);

  /**
   * @param {string} id Of its element.
   * @param {Page} page
   * @param {"functions" | "calls"} kind
   * @param {string} title Of the column of names.
   * @param {(id: number) => void} onChoose
   */
  constructor(id, page, kind, title, onChoose) {
    const func = (/** @type {number} */ row) => this.#scene.stacks.functions[row];
    /** @type {Column[]} */
    const figures = page.columns(kind).map((column) => ({
      ...column,
      key: (row) => column.key(this.#totals.of(row), row),
      cell: (row) => column.cell(this.#totals.of(row), row, this.#scene),
    }));
    /** @type {Column[]} */
    const names = [
      {
        title,
        style: "text",
        key: (row) => func(row).name.toLowerCase(),
        cell: (row) =>
          make(
            "td",
            "",
            make("div", "", ...page.badges(row, this.#scene.totals.of(row), this.#scene), makeName(func(row).name)),
          ),
      },
      {
        title: "Where",
        style: "text place",
        key: (row) => shortPlace(func(row)).toLowerCase(),
        cell: (row) => {
          const place = makeName(shortPlace(func(row)), /[^/\\]{1,24}$/u);
          place.title = fullPlace(func(row));
          return make("td", "aside", place);
        },
      },
    ];
    this.view = new TableView(byId(id), [...figures, ...names], onChoose);
  }

  /**
   * @param {Scene} scene
   * @param {Totals} totals
   * @param {(id: number) => boolean} isListed
   * @param {number} [pinned]
   */
  show(scene, totals, isListed, pinned) {
    this.#scene = scene;
    this.#totals = totals;
    const rows = totals.keys().filter(isListed);
    const weights = new Map(rows.map((row) => [row, sum(totals.of(row).total)]));
    this.view.show(
      rows.sort((a, b) => (weights.get(b) ?? 0) - (weights.get(a) ?? 0)),
      pinned,
    );
    return rows.length;
  }
}

/**
 * @param {Page} page
 * @param {ViewStore} store
 * @returns {import("./scene.js").Panel}
 */
export function functionsPanel(page, store) {
  const table = new FunctionTable("functions", page, "functions", "Function", (chosen) => store.amend({ chosen }));
  table.view.onSort = (order) => store.amend({ order });
  const hasChanged = changeDetector();
  return {
    show(scene) {
      const { view, stacks, totals, matches, chosen } = scene;
      byId("function-count").hidden = view.list !== "functions";
      if (view.list !== "functions") return;
      if (hasChanged(totals, matches, view.order)) {
        table.view.order = view.order;
        /** @param {number} id */
        const isListed = (id) =>
          stacks.functions[id].origin !== ORIGIN.group && (!matches || matches.functions[id] > 0);
        byId("function-count").textContent = counted(table.show(scene, totals, isListed, page.pinned), "function");
      }
      table.view.mark(chosen, chosen === view.chosen);
    },
  };
}

/**
 * @param {Page} page
 * @param {ViewStore} store
 * @returns {import("./scene.js").Panel}
 */
export function callsPanel(page, store) {
  const choose = (/** @type {number} */ chosen) => store.step({ chosen });
  const callers = new FunctionTable("callers", page, "calls", "Caller", choose);
  const callees = new FunctionTable("callees", page, "calls", "Callee", choose);
  const hasChanged = changeDetector();
  return {
    show(scene) {
      const { view, stacks, load, chosen } = scene;
      if (view.detail !== "calls" || !hasChanged(stacks, load, chosen)) return;
      callers.show(scene, neighbourTotals(stacks, load, chosen, -1), () => true);
      callees.show(scene, neighbourTotals(stacks, load, chosen, 1), () => true);
    },
  };
}
