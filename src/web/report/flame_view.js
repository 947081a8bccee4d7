// Draws a call tree, and lets the pointer and the keyboard move in it.
import { withoutMiddle } from "../shorten.js";
import { byId, clamp, freshContext, make } from "./dom.js";
import { changeDetector } from "./memo.js";
import { fullPlace } from "./profile.js";
import { swatch, themeColor } from "./theme.js";
import { hideTooltip, showTooltip } from "./tooltip.js";
import { sum } from "./totals.js";
import { NO_ZOOM } from "./view.js";
import { zoomTo } from "./zoom.js";
/** @import { FlameNode } from "./flame_tree.js" */
/** @import { Page, Scene } from "./scene.js" */
/** @import { ViewStore } from "./view.js" */

// In pixels.
const ROW_HEIGHT = 20;
const STRIP_HEIGHT = 3;
const NARROWEST_FRAME = 1.5;
const NARROWEST_LABEL = 24;
const LABEL_MARGIN = 5;

// The panel is no taller than the rows that have a frame with this share of its width. Thinner towers scroll.
const LEAST_SHARE_OF_TALL_ROW = 0.03;

/**
 * The text and the colour of the frames. Only `describe` is called for the root.
 * @typedef {object} FlameStyle
 * @property {(scene: Scene, node: FlameNode) => string} aside What follows the name if there is room.
 * @property {(scene: Scene, node: FlameNode) => [string, number]} paint A colour of the theme, and its opacity.
 * @property {(scene: Scene, node: FlameNode) => string[]} describe The figures of the tooltip.
 * @property {string[]} stripColors By layer, for the strip that shows them at the foot of a frame. Empty for none.
 * @property {{ color: string, name: string }[]} legend
 */

export class FlameView {
  #scroller = byId("flames");
  #canvas = byId("flame-canvas", HTMLCanvasElement);
  #page;
  #style;
  #store;
  #scene;
  /** @type {FlameNode | null} */
  #cursor = null;
  /** @type {FlameNode[][]} The nodes that are wide enough to draw, by depth, from left to right. */
  #rows = [];
  #leastWeight = 0;
  #width = 0;
  #laidOutFor = "";
  #drawIsPending = false;
  #hasNewTree = changeDetector();
  #hasNewLayout = changeDetector();
  #hasNewTarget = changeDetector();
  #hasNewSearch = changeDetector();
  #matchesVisited = 0;

  /**
   * @param {Page} page
   * @param {ViewStore} store
   * @param {Scene} scene
   */
  constructor(page, store, scene) {
    this.#page = page;
    this.#style = page.flameStyle;
    this.#store = store;
    this.#scene = scene;
    const canvas = this.#canvas;
    canvas.addEventListener("mousemove", (event) => this.#hover(event));
    canvas.addEventListener("mouseleave", hideTooltip);
    canvas.addEventListener("click", (event) => this.#zoom(this.#nodeUnder(event)));
    byId("reset-zoom").addEventListener("click", () => {
      this.#cursor = null;
      store.step(NO_ZOOM);
      this.#scroller.focus();
    });
    this.#scroller.addEventListener("keydown", (event) => this.#press(event));
    for (const type of ["scroll", "focus", "blur"]) this.#scroller.addEventListener(type, () => this.#draw());
    document.addEventListener("themechange", () => this.#draw());
    new ResizeObserver(() => {
      // `#layOut` may resize the observed element, and the browser reports an error if that happens in this callback.
      if (this.#size() !== this.#laidOutFor) requestAnimationFrame(() => this.#layOut());
    }).observe(this.#scroller);
    byId("legend").append(...this.#style.legend.map(({ color, name }) => make("li", "", swatch(color), name)));
  }

  /** @param {Scene} scene */
  show(scene) {
    this.#scene = scene;
    const { view, tree, zoomed, within, chosen, ofChosen } = scene;
    byId("shown").textContent = this.#page.describeSamples(scene);
    byId("reset-zoom").hidden = !zoomed.parent && !within;
    if (this.#hasNewTree(tree) || (this.#cursor?.parent && this.#cursor.id !== chosen)) this.#cursor = null;
    if (this.#hasNewLayout(zoomed, view.tall)) {
      if (this.#cursor && !this.#isInZoom(this.#cursor)) this.#cursor = null;
      this.#layOut();
    }
    if (
      this.#hasNewTarget(zoomed, chosen) &&
      !this.#cursor &&
      this.#rows.length * ROW_HEIGHT > this.#scroller.clientHeight
    ) {
      const [path] = tree.pathsTo(ofChosen.frames, ofChosen.entries, zoomed);
      this.#scrollTo(path ? tree.nodeAt(path()) : zoomed);
    }
    this.#showStatus();
    this.#draw();
  }

  /** Moves to the widest frame that the search matches, and on each further call to the next. */
  goToMatch() {
    const { tree, matches } = this.#scene;
    if (this.#hasNewSearch(tree, matches)) this.#matchesVisited = 0;
    const paths = matches ? tree.pathsTo(matches.frames, matches.entries, tree.root) : [];
    this.#scroller.focus();
    if (paths.length === 0) return;
    const node = tree.nodeAt(paths[this.#matchesVisited++ % paths.length]());
    if (this.#isInZoom(node) && this.#extent(node)[1] >= NARROWEST_LABEL) this.#moveTo(node);
    else this.#zoom(node);
  }

  /** @param {FlameNode} node */
  #isInZoom({ from, to }) {
    return from < this.#scene.zoomed.to && to > this.#scene.zoomed.from;
  }

  /**
   * The left edge and the width, in pixels.
   * @param {FlameNode} node
   */
  #extent(node) {
    const zoomed = this.#scene.zoomed;
    if (node.depth <= zoomed.depth) return [0, this.#width];
    const scale = this.#width / zoomed.weight;
    return [(node.left - zoomed.left) * scale, node.weight * scale];
  }

  #size() {
    return `${this.#scroller.clientWidth} by ${this.#scroller.clientHeight}`;
  }

  #layOut() {
    const rows = [];
    for (let node = this.#scene.zoomed.parent; node; node = node.parent) rows.push([node]);
    rows.reverse();
    this.#leastWeight = (NARROWEST_FRAME * this.#scene.zoomed.weight) / this.#scroller.offsetWidth;
    for (let row = [this.#scene.zoomed]; row.length > 0;) {
      rows.push(row);
      row = row.flatMap((node) =>
        this.#scene.tree.childrenOf(node).filter((child) => child.weight >= this.#leastWeight),
      );
    }
    this.#rows = rows;
    // The extra row is for the strips of `#drawNarrowCallees`.
    const height = (rows.length + 1) * ROW_HEIGHT;
    this.#canvas.style.height = "0";
    byId("flame-space").style.height = `${height}px`;
    const least = LEAST_SHARE_OF_TALL_ROW * this.#scene.zoomed.weight;
    const tallRows = rows.filter((row) => row.some((node) => node.weight >= least)).length;
    this.#scroller.style.setProperty("--wanted-height", `${Math.min(height, (tallRows + 1.5) * ROW_HEIGHT)}px`);
    this.#canvas.style.height = `${Math.min(height, this.#scroller.clientHeight)}px`;
    // The width is read last, because the new height may have added or removed the scroll bar.
    this.#width = this.#scroller.clientWidth;
    this.#laidOutFor = this.#size();
    this.#draw();
  }

  /**
   * The name, the place and the figures.
   * @param {FlameNode} node
   */
  #describe(node) {
    const { stacks, within } = this.#scene;
    const func = stacks.functions[node.id];
    const name = func?.name ?? (within ? `all in ${stacks.functions[within.id].name}` : "all");
    return [name, func ? fullPlace(func) : "", ...this.#style.describe(this.#scene, node)];
  }

  #showStatus() {
    const lines = this.#describe(this.#cursor ?? this.#scene.zoomed);
    byId("frame").textContent = lines.filter(Boolean).join(" · ");
  }

  /** Schedules a redraw, so that all the changes that one event makes are drawn once. */
  #draw() {
    if (this.#drawIsPending) return;
    this.#drawIsPending = true;
    queueMicrotask(() => {
      this.#drawIsPending = false;
      this.#drawRows();
    });
  }

  #drawRows() {
    const context = freshContext(this.#canvas);
    const top = Math.round(this.#scroller.scrollTop);
    context.translate(0, -top);
    const first = Math.max(0, Math.floor(top / ROW_HEIGHT) - 1);
    for (const row of this.#rows.slice(first, Math.ceil((top + this.#canvas.clientHeight) / ROW_HEIGHT))) {
      for (const node of row) {
        this.#drawFrame(context, node);
        if (node.depth >= this.#scene.zoomed.depth) this.#drawNarrowCallees(context, node);
      }
    }
    if (this.#scroller.matches(":focus-visible"))
      this.#outline(context, this.#cursor ?? this.#scene.zoomed, "accent", 3);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {FlameNode} node
   */
  #drawFrame(context, node) {
    const [x, width] = this.#extent(node);
    const y = node.depth * ROW_HEIGHT;
    const scene = this.#scene;
    const matches = scene.matches?.functions[node.id];
    const [color, opacity] = matches ? ["match", 1] : node.parent ? this.#style.paint(scene, node) : ["group", 1];
    const fade = node.depth < scene.zoomed.depth || (scene.matches && !matches) ? 0.45 : 1;
    context.beginPath();
    context.roundRect(x, y, width - Math.min(1, width / 4), ROW_HEIGHT - 1, width > 8 ? 2 : 0);
    context.fillStyle = themeColor("neutral");
    context.fill();
    context.globalAlpha = opacity * fade;
    context.fillStyle = themeColor(color);
    context.fill();
    context.globalAlpha = fade;
    if (width > 4) this.#drawStrip(context, node);
    context.globalAlpha = 1;
    if (node.parent && node.id === scene.chosen && width > 4) this.#outline(context, node, "text", 1);
    if (width < NARROWEST_LABEL) return;

    const { functions, folded } = scene.stacks;
    const name = node.parent ? functions[node.id].name + (folded?.[node.id] ? " ⋯" : "") : this.#describe(node)[0];
    const aside = node.parent ? this.#style.aside(scene, node) : "";
    const middle = y + (ROW_HEIGHT - (this.#style.stripColors.length > 0 ? STRIP_HEIGHT : 0)) / 2;
    const room = width - 2 * LABEL_MARGIN;
    const nameWidth = context.measureText(name).width;
    context.fillStyle = themeColor("text");
    context.fillText(nameWidth <= room ? name : cutToFit(context, name, room), x + LABEL_MARGIN, middle);
    if (nameWidth < room && nameWidth + 8 + context.measureText(aside).width <= room) {
      context.globalAlpha = 0.68;
      context.fillText(aside, x + LABEL_MARGIN + nameWidth + 8, middle);
      context.globalAlpha = 1;
    }
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {FlameNode} node
   */
  #drawStrip(context, node) {
    let [x, width] = this.#extent(node);
    const split = this.#scene.tree.splitOf(node);
    width = (width - 1) / sum(split);
    this.#style.stripColors.forEach((color, layer) => {
      context.fillStyle = themeColor(color);
      context.fillRect(x, (node.depth + 1) * ROW_HEIGHT - 1 - STRIP_HEIGHT, width * split[layer], STRIP_HEIGHT);
      x += width * split[layer];
    });
  }

  /**
   * Draws one low strip for all the callees that are too narrow for a frame. Empty space would look like own time.
   * @param {CanvasRenderingContext2D} context
   * @param {FlameNode} node
   */
  #drawNarrowCallees(context, node) {
    const children = this.#scene.tree.childrenOf(node);
    const first = children.find((child) => child.weight < this.#leastWeight);
    if (!first) return;
    const [left] = this.#extent(first);
    const [lastLeft, lastWidth] = this.#extent(children[children.length - 1]);
    context.fillStyle = themeColor("group");
    context.fillRect(left, first.depth * ROW_HEIGHT, lastLeft + lastWidth - left, ROW_HEIGHT / 2);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {FlameNode} node
   * @param {string} color
   * @param {number} line
   */
  #outline(context, node, color, line) {
    const [x, width] = this.#extent(node);
    context.strokeStyle = themeColor(color);
    context.lineWidth = line;
    context.strokeRect(x + line / 2, node.depth * ROW_HEIGHT + line / 2, width - 1 - line, ROW_HEIGHT - 1 - line);
  }

  /** @param {MouseEvent} event */
  #nodeUnder({ offsetX, offsetY }) {
    return this.#rows[Math.floor((offsetY + this.#scroller.scrollTop) / ROW_HEIGHT)]?.find((node) => {
      const [x, width] = this.#extent(node);
      return offsetX >= x && offsetX < x + width;
    });
  }

  /** @param {MouseEvent} event */
  #hover(event) {
    const node = this.#nodeUnder(event);
    this.#canvas.style.cursor = node ? "pointer" : "";
    if (node) showTooltip(event, this.#describe(node));
    else hideTooltip();
  }

  /** @param {FlameNode | null | undefined} node */
  #zoom(node) {
    if (!node) return;
    hideTooltip();
    this.#cursor = node;
    if (node === this.#scene.zoomed) this.#store.amend({ chosen: node.id });
    else this.#store.step({ ...zoomTo(this.#scene, node), chosen: node.id });
    this.#scrollTo(node);
  }

  /** @param {FlameNode | null | undefined} node */
  #moveTo(node) {
    if (!node) return;
    this.#cursor = node;
    this.#scrollTo(node);
    this.#store.amend(node.parent ? { chosen: node.id } : {});
  }

  /**
   * Brings a frame into view, and two rows of its callees if there is room.
   * @param {FlameNode} node
   */
  #scrollTo({ depth }) {
    const scroller = this.#scroller;
    const y = depth * ROW_HEIGHT;
    scroller.scrollTop = Math.min(y, clamp(scroller.scrollTop, y + 3 * ROW_HEIGHT - scroller.clientHeight, y));
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const node = this.#cursor ?? this.#scene.zoomed;
    const row = this.#rows[node.depth] ?? [];
    // Frames that are too narrow to draw can still be reached, and then zoomed to.
    const peers = row.includes(node) || !node.parent ? row : this.#scene.tree.childrenOf(node.parent);
    const callee =
      node.depth < this.#scene.zoomed.depth ? this.#rows[node.depth + 1][0] : this.#scene.tree.childrenOf(node)[0];
    /** @type {Record<string, (() => void) | undefined>} */
    const actions = {
      ArrowUp: () => this.#moveTo(node.parent),
      ArrowDown: () => this.#moveTo(callee),
      ArrowLeft: () => this.#moveTo(peers[peers.indexOf(node) - 1]),
      ArrowRight: () => this.#moveTo(peers[peers.indexOf(node) + 1]),
      Home: () => this.#moveTo(this.#scene.tree.root),
      End: () => this.#moveTo(this.#rows[this.#rows.length - 1][0]),
      Enter: () => this.#zoom(node),
    };
    const action = actions[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {string} text
 * @param {number} room
 */
function cutToFit(context, text, room) {
  // Visible characters are at least 3 pixels wide.
  let [fits, tooLong] = [0, Math.min(text.length, Math.ceil(room / 3))];
  while (tooLong - fits > 1) {
    const middle = (fits + tooLong) >> 1;
    if (context.measureText(withoutMiddle(text, middle)).width <= room) fits = middle;
    else tooLong = middle;
  }
  // A few characters say more from the start.
  return fits >= 12 ? withoutMiddle(text, fits) : fits > 0 ? `${[...text].slice(0, fits - 1).join("")}…` : "";
}
