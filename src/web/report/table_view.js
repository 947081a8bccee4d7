// A sortable table. There may be 100,000 rows, so only the first are put into the document until the user asks for more.
import { byId, make } from "./dom.js";
import { counted } from "./wording.js";

const PAGE_ROWS = 100;

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {"number" | "text"} kind The first click sorts numbers in descending order, and text in ascending order.
 * @property {(row: number) => number | string} key
 * @property {(row: number) => HTMLTableCellElement} cell
 */

export class TableView {
  #table = byId("functions", HTMLTableElement);
  #body = this.#table.tBodies[0];
  #columns;
  #sortedBy;
  #descending = true;
  /** @type {number[]} */
  #rows = [];
  #limit = PAGE_ROWS;
  #chosen = -1;

  /**
   * @param {Column[]} columns
   * @param {number} sortedBy The index of a column of numbers.
   * @param {(row: number) => void} onChoose
   */
  constructor(columns, sortedBy, onChoose) {
    this.#columns = columns;
    this.#sortedBy = sortedBy;
    const headers = columns.map(({ title, kind }, index) => {
      const header = make("th", kind, make("button", "", title));
      header.addEventListener("click", () => {
        this.#descending = index === this.#sortedBy ? !this.#descending : kind === "number";
        this.#sortedBy = index;
        this.show(this.#rows);
      });
      return header;
    });
    this.#table.createTHead().append(make("tr", "", ...headers));
    this.#body.addEventListener("focusin", ({ target }) => {
      if (target instanceof HTMLTableRowElement) onChoose(this.#rows[target.sectionRowIndex]);
    });
    this.#body.addEventListener("keydown", (event) => this.#press(event));
    byId("more").addEventListener("click", () => {
      this.#limit += 10 * PAGE_ROWS;
      this.#fill();
    });
  }

  /** @param {number[]} rows */
  show(rows) {
    const { key } = this.#columns[this.#sortedBy];
    const sign = this.#descending ? -1 : 1;
    this.#rows = rows
      .map((row) => ({ row, value: key(row) }))
      .sort((a, b) => (a.value < b.value ? -sign : a.value > b.value ? sign : 0))
      .map(({ row }) => row);
    this.#table.querySelectorAll("th").forEach((header, index) => {
      if (index === this.#sortedBy) header.setAttribute("aria-sort", this.#descending ? "descending" : "ascending");
      else header.removeAttribute("aria-sort");
    });
    byId("function-count").textContent = counted(rows.length, "function");
    this.#limit = PAGE_ROWS;
    this.#fill();
  }

  /**
   * Highlights a row, and makes it the row that gets the focus when Tab enters the table.
   * @param {number} chosen
   */
  mark(chosen) {
    this.#chosen = chosen;
    const place = this.#rows.indexOf(chosen);
    const stop = place >= 0 && place < this.#limit ? place : 0;
    [...this.#body.rows].forEach((line, index) => {
      line.tabIndex = index === stop ? 0 : -1;
      if (index === place) line.setAttribute("aria-current", "true");
      else line.removeAttribute("aria-current");
    });
  }

  #fill() {
    this.#body.replaceChildren();
    for (const row of this.#rows.slice(0, this.#limit)) {
      this.#body.append(make("tr", "", ...this.#columns.map(({ cell }) => cell(row))));
    }
    byId("more").hidden = this.#rows.length <= this.#limit;
    this.mark(this.#chosen);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (!(event.target instanceof HTMLTableRowElement)) return;
    const at = event.target.sectionRowIndex;
    const next = { ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: this.#body.rows.length - 1 }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    this.#body.rows[next]?.focus();
  }
}

/**
 * A cell whose text may not fit, with the whole text as its tooltip.
 * @param {string} title
 * @param {(Node | string)[]} content
 */
export function textCell(title, ...content) {
  const cell = make("td", "text", ...content);
  cell.title = title;
  return cell;
}
