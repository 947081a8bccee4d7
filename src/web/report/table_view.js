// A sortable table. There may be 100,000 rows, so only those in view are in the document.
import { clamp, make } from "./dom.js";

// In pixels, as in report.css.
const TABLE_ROW_HEIGHT = 23;

// Rows are made in blocks of this many, and a block on either side of those in view.
const BLOCK_ROWS = 8;

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {string} style With `text`, the first click sorts in ascending order, and otherwise in descending order.
 * @property {(row: number) => number | string} key
 * @property {(row: number) => HTMLTableCellElement} cell
 */

export class TableView {
  /** Twice the index of the column by which `show` sorts, plus 1 for the ascending order. */
  order = 0;

  /** @param {number} order What the user has asked for. */
  onSort = (order) => {
    this.order = order;
    this.show(this.#given, this.#pinned);
  };

  #scroller;
  #body = make("tbody", "");
  #table;
  #columns;
  #onChoose;
  /** @type {number[]} */
  #given = [];
  /** @type {number[]} */
  #rows = [];
  #pinned = -1;
  #marked = -1;
  // The places of the rows that are in the document.
  #first = 0;
  #end = 0;

  /**
   * @param {HTMLElement} scroller
   * @param {Column[]} columns
   * @param {(row: number) => void} onChoose
   */
  constructor(scroller, columns, onChoose) {
    this.#scroller = scroller;
    this.#columns = columns;
    this.#onChoose = onChoose;
    const headers = columns.map(({ title, style }, index) => {
      const header = make("th", style, make("button", "", title));
      header.addEventListener("click", () => {
        this.onSort(this.order >> 1 === index ? this.order ^ 1 : 2 * index + Number(style.includes("text")));
      });
      return header;
    });
    this.#table = make("table", "list", make("thead", "", make("tr", "", ...headers)), this.#body);
    scroller.append(this.#table);
    scroller.tabIndex = 0;
    this.#body.addEventListener("click", ({ target }) => {
      const row = target instanceof Element && target.closest("tr");
      if (row) onChoose(this.#rows[this.#first + row.sectionRowIndex]);
    });
    scroller.addEventListener("keydown", (event) => this.#press(event));
    scroller.addEventListener("scroll", () => this.#fill(false));
    new ResizeObserver(() => requestAnimationFrame(() => this.#fill(false))).observe(scroller);
  }

  /**
   * @param {number[]} rows In the order that rows with equal keys keep.
   * @param {number} pinned A row that is first until the user sorts otherwise.
   */
  show(rows, pinned = -1) {
    this.#given = rows;
    this.#pinned = pinned;
    const { key } = this.#columns[this.order >> 1] ?? this.#columns[0];
    const sign = this.order & 1 ? 1 : -1;
    const first = this.order === 0 ? pinned : -1;
    this.#rows = rows
      .map((row) => ({ row, value: row === first ? Infinity : key(row) }))
      .sort((a, b) => (a.value < b.value ? -sign : a.value > b.value ? sign : 0))
      .map(({ row }) => row);
    this.#table.querySelectorAll("th").forEach((header, index) => {
      header.ariaSort = index !== this.order >> 1 ? null : sign < 0 ? "descending" : "ascending";
    });
    this.#fill(true, 0);
  }

  /**
   * @param {number} row Or -1.
   * @param {boolean} scrolls Whether to bring it into view.
   */
  mark(row, scrolls) {
    this.#marked = row;
    const place = this.#rows.indexOf(row);
    const { scrollTop, clientHeight } = this.#scroller;
    // The heading covers one row.
    const top = place * TABLE_ROW_HEIGHT;
    const wanted = clamp(scrollTop, top + 2 * TABLE_ROW_HEIGHT + 1 - clientHeight, top);
    this.#fill(false, scrolls && place >= 0 && clientHeight > 0 ? wanted : scrollTop);
  }

  /**
   * @param {boolean} haveRowsChanged
   * @param {number} scrollTop Where to scroll to.
   */
  #fill(haveRowsChanged, scrollTop = this.#scroller.scrollTop) {
    const { clientHeight, scrollTop: before } = this.#scroller;
    const count = this.#rows.length;
    const blockAt = (/** @type {number} */ y) => Math.floor(y / TABLE_ROW_HEIGHT / BLOCK_ROWS);
    const first = clamp((blockAt(scrollTop) - 1) * BLOCK_ROWS, 0, count);
    const end = Math.min(count, (blockAt(scrollTop + clientHeight) + 2) * BLOCK_ROWS);
    if (haveRowsChanged || first !== this.#first || end !== this.#end) {
      [this.#first, this.#end] = [first, end];
      const lines = this.#rows.slice(first, end).map((row) => {
        const cells = this.#columns.map(({ cell, style }) => {
          const made = cell(row);
          made.classList.add(...style.split(" "));
          return made;
        });
        return make("tr", "", ...cells);
      });
      this.#body.replaceChildren(...lines);
      this.#table.style.marginBlock = `${first * TABLE_ROW_HEIGHT}px ${(count - end) * TABLE_ROW_HEIGHT}px`;
    }
    [...this.#body.rows].forEach(
      (line, at) => (line.ariaCurrent = this.#rows[first + at] === this.#marked ? "true" : null),
    );
    if (scrollTop !== before) this.#scroller.scrollTop = scrollTop;
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const at = this.#rows.indexOf(this.#marked);
    const next = { ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: this.#rows.length - 1 }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    if (next in this.#rows) this.#onChoose(this.#rows[next]);
  }
}
