// Zoom, search and hover details for the graph that formats/svg/writer.cpp writes.
import { frameTest } from "./patterns.js";
import { withoutMiddle } from "./shorten.js";

const SVG = "http://www.w3.org/2000/svg";
const XHTML = "http://www.w3.org/1999/xhtml";
const MIN_LABEL_PIXELS = 24;
const CHARACTER_PIXELS = 6.6;
const HINT = "Click a frame to zoom in. Press / to search and Esc to reset.";

/**
 * @typedef {object} Box
 * @property {Element} element
 * @property {Element | null} label
 * @property {string} name With its place, as in "render (app.py:9)".
 * @property {import("./patterns.js").Searchable} frame
 * @property {string} amount Its samples and their share, in words.
 * @property {number} y
 * @property {number} start The total weight to the left of the box.
 * @property {number} end `start` plus the weight of the box.
 * @property {number} samples
 */

/**
 * @param {Element} element
 * @returns {Box}
 */
function readBox(element) {
  const [name, amount] = (element.firstChild?.textContent ?? "").split("\n");
  const start = Number(element.getAttribute("data-start"));
  const end = start + Number(element.getAttribute("data-weight"));
  const samples = Number(element.getAttribute("data-samples"));
  const y = Number(element.getAttribute("y"));
  const [, bare = name, file = "", line = 0] = /^(.*?) \((.*?)(?::(\d+))?\)$/s.exec(name) ?? [];
  const frame = { name: bare, file, line: Number(line) };
  return { element, label: element.querySelector("text"), name, frame, amount, y, start, end, samples };
}

/**
 * @param {string} namespace
 * @param {string} tag
 * @param {Record<string, string>} attributes
 */
function create(namespace, tag, attributes, text = "") {
  const element = document.createElementNS(namespace, tag);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.textContent = text;
  return element;
}

class Graph {
  /** @param {Element} element Holds the boxes, each followed by its callees from left to right. */
  constructor(element) {
    this.element = element;
    this.boxes = Array.from(element.children, readBox);
    this.boxOfElement = new Map(this.boxes.map((box) => [box.element, box]));
    this.root = this.boxes[0];
    this.focus = this.root;
    this.complete = element.getAttribute("data-left-out") === "0";
  }

  /** @param {Event} event */
  boxAt(event) {
    const element = event.target instanceof Element ? event.target.closest("svg") : null;
    return element ? this.boxOfElement.get(element) : undefined;
  }

  /**
   * The weight that a box shares with the box in focus. It is shown if there is any.
   * @param {Box} box
   */
  overlap(box) {
    return Math.min(box.end, this.focus.end) - Math.max(box.start, this.focus.start);
  }

  /** @param {Box} focus */
  zoom(focus) {
    if (focus === this.focus) return;
    this.focus = focus;
    const percent = 100 / (focus.end - focus.start);
    for (const box of this.boxes) {
      const shared = this.overlap(box);
      box.element.classList.toggle("outside", shared <= 0);
      box.element.classList.toggle("ancestor", shared > 0 && box.y < focus.y);
      if (shared <= 0) continue;
      box.element.setAttribute("x", `${Math.max(box.start - focus.start, 0) * percent}%`);
      box.element.setAttribute("width", `${shared * percent}%`);
    }
    this.fitLabels();
  }

  /** Labels exactly those boxes that are wide enough. */
  fitLabels() {
    const pixels = window.innerWidth / (this.focus.end - this.focus.start);
    for (const box of this.boxes) {
      if (this.overlap(box) * pixels >= MIN_LABEL_PIXELS) {
        box.label ??= box.element.appendChild(create(SVG, "text", { x: "4", y: "13" }));
        // The box clips the place, but must not clip the end of the name.
        const room = Math.floor((this.overlap(box) * pixels) / CHARACTER_PIXELS) - 2;
        const isLong = room >= 12 && box.frame.name.length > room;
        box.label.textContent = isLong ? withoutMiddle(box.frame.name, room) : box.name;
      } else {
        box.label?.remove();
        box.label = null;
      }
    }
  }

  /**
   * Highlights the boxes that match, and returns them, with the samples that have one in their stack, and their weight.
   * @param {string} query
   */
  highlight(query) {
    const test = frameTest(
      query,
      this.boxes.map((box) => box.frame),
    );
    const boxes = [];
    let samples = 0;
    let weight = 0;
    let countedUpTo = 0;
    for (const [id, box] of this.boxes.entries()) {
      const match = box !== this.root && test(id, box.frame.line);
      box.element.classList.toggle("match", match);
      if (match) boxes.push(box);
      if (match && box.start >= countedUpTo) {
        samples += box.samples;
        weight += box.end - box.start;
        countedUpTo = box.end;
      }
    }
    return { boxes, samples, weight };
  }
}

class Controls {
  /**
   * @param {Element} bar
   * @param {Graph} graph
   */
  constructor(bar, graph) {
    this.bar = bar;
    this.graph = graph;
    /** @type {Box[]} */
    this.matches = [];
    this.restingY = Number(bar.getAttribute("y"));
    this.details = create(XHTML, "span", { id: "details" }, HINT);
    this.matched = create(XHTML, "span", { id: "matched", role: "status" });
    this.query = /** @type {HTMLInputElement} */ (
      create(XHTML, "input", {
        id: "query",
        "aria-label": "Search",
        placeholder: "Function, module or file:line",
        hidden: "",
      })
    );
    this.query.spellcheck = false;
    this.searchButton = create(XHTML, "button", { id: "search" }, "Search");
    this.resetButton = create(XHTML, "button", { id: "reset", disabled: "" }, "Reset");

    const row = create(XHTML, "div", { id: "controls" });
    row.append(this.details, this.matched, this.query, this.searchButton, this.resetButton);
    const frame = create(SVG, "foreignObject", { width: "100%", height: "100%" });
    frame.append(row);
    bar.replaceChildren(frame);
  }

  listen() {
    const { element } = this.graph;
    element.classList.add("interactive");
    element.addEventListener("click", (event) => this.zoom(this.graph.boxAt(event) ?? this.graph.focus));
    element.addEventListener("mouseover", (event) => this.describe(this.graph.boxAt(event)));
    element.addEventListener("mouseleave", () => this.describe(undefined));
    this.searchButton.addEventListener("click", () => this.openSearch());
    this.resetButton.addEventListener("click", () => this.reset());
    this.query.addEventListener("input", () => this.search());
    window.addEventListener("keydown", (event) => this.press(event));
    window.addEventListener("resize", () => this.graph.fitLabels());
    // SVG has no sticky positioning.
    window.addEventListener("scroll", () => this.bar.setAttribute("y", `${Math.max(this.restingY, window.scrollY)}`));
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const typing = event.target === this.query;
    if (event.key === "Escape") {
      if (typing) this.closeSearch();
      else this.reset();
    } else if (event.key === "Enter" && typing) {
      this.goToNextMatch();
    } else if ((event.key === "/" && !typing) || (event.key === "f" && (event.ctrlKey || event.metaKey))) {
      event.preventDefault();
      this.openSearch();
    }
  }

  /** @param {Box | undefined} box */
  describe(box) {
    this.details.textContent = box ? `${box.amount} in ${box.name}` : HINT;
  }

  /** @param {Box} box */
  zoom(box) {
    this.graph.zoom(box);
    this.updateResetButton();
  }

  reset() {
    this.closeSearch();
    this.zoom(this.graph.root);
  }

  updateResetButton() {
    this.resetButton.toggleAttribute("disabled", this.graph.focus === this.graph.root && this.query.value === "");
  }

  openSearch() {
    this.query.hidden = false;
    this.query.focus();
    this.query.select();
  }

  closeSearch() {
    this.query.value = "";
    this.query.blur();
    this.query.hidden = true;
    this.search();
  }

  search() {
    const matched = this.graph.highlight(this.query.value);
    this.matches = matched.boxes.sort((a, b) => b.end - b.start - (a.end - a.start));
    this.matched.textContent = this.query.value.trim() === "" ? "" : this.describeMatch(matched);
    this.updateResetButton();
  }

  /** From the widest down, and round again. */
  goToNextMatch() {
    const box = this.matches.shift();
    if (!box) return;
    this.matches.push(box);
    this.zoom(box);
    box.element.querySelector("rect")?.scrollIntoView({ block: "center" });
    this.describe(box);
  }

  /** @param {{ samples: number, weight: number }} matched */
  describeMatch({ samples, weight }) {
    const { complete, root } = this.graph;
    if (weight === 0) return complete ? "No match" : "No match in the frames drawn";
    const share = (100 * weight) / root.end;
    const count = root.amount.includes("sample")
      ? `${samples.toLocaleString("en-US")} ${samples === 1 ? "sample" : "samples"}`
      : `${(weight / 2 ** 20).toFixed(1)} MiB`;
    return `Matched ${complete ? "" : "at least "}${count} (${share < 0.005 ? "<0.01" : share.toFixed(2)}%)`;
  }
}

function main() {
  const graph = new Graph(/** @type {Element} */ (document.getElementById("frames")));
  graph.fitLabels();
  new Controls(/** @type {Element} */ (document.getElementById("toolbar")), graph).listen();
}

main();
