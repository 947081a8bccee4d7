// The lines of the chosen function's file, each with its figures.
import { byId, clamp, make } from "./dom.js";
import { changeDetector } from "./memo.js";
import { ORIGIN } from "./profile.js";
import { totalsByKey } from "./totals.js";
import { visible } from "./wording.js";
/** @import { Func, Profile } from "./profile.js" */
/** @import { Page, Scene } from "./scene.js" */
/** @import { Figures } from "./totals.js" */

// Of a longer excerpt, only this many lines around the function's hottest line are shown.
const MOST_LINES = 1500;

// The number under which the chosen function's samples without a line are counted.
const NO_LINE = 0;

/**
 * The figures of each line of the chosen function's file that has any.
 * @param {Scene} scene
 */
function figuresOfLines({ stacks, load, chosen }) {
  const { functions, frameFunction, frameLine } = stacks;
  /** @type {Map<number, number>} */
  const keys = new Map();
  // A line that it shares with another function, such as a lambda, shows only its own part.
  const ownLines = new Set(frameLine.filter((_, frame) => frameFunction[frame] === chosen)).add(NO_LINE);
  const keyOfFrame = frameLine.map((line, frame) => {
    const id = frameFunction[frame];
    if (id !== chosen && (ownLines.has(line) || functions[id].file !== functions[chosen].file)) return -1;
    const key = keys.get(line) ?? keys.size;
    keys.set(line, key);
    return key;
  });
  const totals = totalsByKey(stacks, load, keyOfFrame, keys.size);
  const lines = [...keys.keys()];
  return new Map(totals.keys().map((key) => [lines[key], totals.of(key)]));
}

/**
 * @param {Profile} profile
 * @param {Func | undefined} func
 * @param {string} lackOfLines Why it has no lines, if it has none.
 * @param {string} command That takes `--source`.
 */
function whyNoText({ sources, hasMergedLines }, func, lackOfLines, command) {
  if (!func) return "Choose a function in the graph or the table.";
  if (func.origin >= ORIGIN.marker) return "This is not a function, so it has no source.";
  if (hasMergedLines) return "-F has merged the lines of each function, so no line has figures of its own.";
  if (lackOfLines) return lackOfLines;
  const text = sources.get(func.file);
  if (text?.size) return "";
  return text
    ? `This file has changed, so its text is left out. To add that of the version that ran: ${command} --source DIR`
    : `This file's text is not in the report. To add it: ${command} --source DIR`;
}

export class SourceView {
  #table = byId("source", HTMLTableElement);
  #page;
  #columns;
  #hasChanged = changeDetector();

  /** @param {Page} page */
  constructor(page) {
    this.#page = page;
    this.#columns = page.columns("lines");
    const titles = [...this.#columns.map(({ title }) => title), "Line", ""];
    this.#table.createTHead().append(make("tr", "", ...titles.map((title) => make("th", "", title))));
  }

  /** @param {Scene} scene */
  show(scene) {
    const { view, stacks, load, matches, chosen } = scene;
    const func = stacks.functions[chosen];
    byId("source-name").textContent = func ? func.name + (func.file && ` in ${func.shortPath}`) : "";
    byId("source-name").title = func?.file ?? "";
    if (!this.#hasChanged(stacks, load, chosen, matches, view.detail, view.tall) || view.detail !== "source") return;

    const { profile, command } = this.#page;
    /** @type {Map<number, Figures>} */
    const figures = func && !profile.hasMergedLines ? figuresOfLines(scene) : new Map();
    const frames = [...stacks.frameLine.keys()].filter(
      (frame) => stacks.frameFunction[frame] === chosen && figures.has(stacks.frameLine[frame]),
    );
    /** @param {number[]} some */
    const linesOf = (some) => [...new Set(some.map((frame) => stacks.frameLine[frame]))].filter((line) => line > 0);
    const ownLines = profile.hasMergedLines && func?.line ? [func.line] : linesOf(frames);
    const lackOfLines = ownLines.length > 0 ? "" : this.#page.whyNoLines(scene.totals.of(chosen));
    byId("source-note").textContent = whyNoText(profile, func, lackOfLines, command);
    this.#table.hidden = ownLines.length === 0;
    this.#table.tBodies[0].replaceChildren();
    if (ownLines.length === 0) return;

    // A search for one line goes to that line.
    const matchedLines = linesOf(frames.filter((frame) => matches?.frames[frame]));
    const heatAt = (/** @type {number} */ line) => this.#heatOf(figures.get(line)).total;
    const direction = Math.sign(this.#page.heat(scene.totals.of(chosen).total)) || 1;
    const hottest = (matchedLines.length > 0 ? matchedLines : ownLines).reduce((a, b) =>
      direction * heatAt(b) > direction * heatAt(a) ? b : a,
    );
    this.#fill(scene, figures, new Set(ownLines), hottest);
    const scroller = byId("source-scroller");
    scroller.scrollTo(0, byId("hottest").offsetTop - scroller.clientHeight / 2);
  }

  /** @param {Figures | undefined} figures */
  #heatOf(figures) {
    return figures
      ? { own: this.#page.heat(figures.own), total: this.#page.heat(figures.total) }
      : { own: 0, total: 0 };
  }

  /**
   * @param {Scene} scene
   * @param {Map<number, Figures>} figures
   * @param {Set<number>} ownLines
   * @param {number} hottest
   */
  #fill(scene, figures, ownLines, hottest) {
    const text = this.#page.profile.sources.get(scene.stacks.functions[scene.chosen].file);
    const heats = [...figures.values()].map((ofLine) => this.#heatOf(ofLine));
    const mostTotal = heats.reduce((most, { total }) => Math.max(most, Math.abs(total)), this.#page.leastFullHeat);
    // The lower bound keeps a file that mostly calls other files pale, though some line of it has the most own weight.
    const mostOwn = heats.reduce((most, { own }) => Math.max(most, Math.abs(own)), mostTotal / 4);
    /** @type {(ofLine: Figures | undefined, number: string, code: string) => HTMLTableRowElement} */
    const makeRow = (ofLine, number, code) => {
      const cells = this.#columns.map(({ cell }) => (ofLine ? cell(ofLine, -1, scene) : make("td", "")));
      return make("tr", "", ...cells, make("td", ofLine ? "" : "aside", number), make("td", "", code));
    };

    const body = this.#table.tBodies[0];
    const lines = [...new Set([hottest, ...figures.keys(), ...(text?.keys() ?? [])])].sort((a, b) => a - b);
    const first = clamp(lines.indexOf(hottest) - MOST_LINES / 2, 0, lines.length - MOST_LINES);
    let previous = 0;
    for (const line of lines.slice(first, first + MOST_LINES).filter((number) => number !== NO_LINE)) {
      if (text?.size && line > previous + 1) body.append(makeRow(undefined, "⋯", ""));
      previous = line;
      const row = makeRow(figures.get(line), String(line), (text?.get(line) ?? "").split("\t").map(visible).join("\t"));
      const { own, total } = this.#heatOf(figures.get(line));
      // Time in the line itself colours it more strongly than time in its callees.
      const warmth = 0.05 + (0.2 * Math.abs(total)) / mostTotal + (0.3 * Math.abs(own)) / mostOwn;
      if (total !== 0) row.style.setProperty("--warmth", warmth.toFixed(3));
      row.classList.toggle("cooler", total < 0);
      row.classList.toggle("chosen", ownLines.has(line));
      if (line === hottest) row.id = "hottest";
      body.append(row);
    }
    if (first + MOST_LINES < lines.length) body.append(makeRow(undefined, "⋯", ""));
    if (figures.has(NO_LINE)) body.append(makeRow(figures.get(NO_LINE), "?", this.#page.unnumberedLines));
  }
}
