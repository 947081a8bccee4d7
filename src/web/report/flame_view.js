// Draws a call tree, and lets the pointer and the keyboard move in it.
import { byId, clamp, freshContext } from "./dom.js";
import { themeColor } from "./theme.js";
import { hideTooltip, showTooltip } from "./tooltip.js";
/** @import { FlameNode, FlameTree } from "./flame_tree.js" */

// In pixels.
const ROW_HEIGHT = 20;
const NARROWEST_FRAME = 1.5;
const NARROWEST_LABEL = 24;
const LABEL_MARGIN = 5;

/**
 * The text and the colour of the frames. Only `describe` is called for the root.
 * @typedef {object} FlameStyle
 * @property {(node: FlameNode) => [string, string]} label A name, and what follows it if there is room.
 * @property {(node: FlameNode) => [string, number]} paint A colour of the theme, and its opacity from 0 to 1.
 * @property {(node: FlameNode) => string[]} describe The lines of the tooltip: a name, a location and figures.
 */

export class FlameView {
  #scroller = byId("flames");
  #canvas = byId("flame-canvas", HTMLCanvasElement);
  #tree;
  #style;
  #onChoose;
  #zoomed;
  /** @type {FlameNode | null} */
  #cursor = null;
  /** @type {FlameNode[][]} The nodes that are wide enough to draw, by depth, from left to right. */
  #rows = [];
  #leastWeight = 0;
  #width = 0;
  #laidOutFor = "";
  /** @type {Uint8Array | null} */
  #matches = null;
  #chosen = -1;
  #drawIsPending = false;

  /**
   * @param {FlameTree} tree
   * @param {FlameStyle} style
   * @param {(id: number) => void} onChoose Called with the function of the frame that the user clicked or moved to.
   */
  constructor(tree, style, onChoose) {
    this.#tree = tree;
    this.#style = style;
    this.#onChoose = onChoose;
    this.#zoomed = tree.root;
    const canvas = this.#canvas;
    canvas.addEventListener("mousemove", (event) => this.#hover(event));
    canvas.addEventListener("mouseleave", hideTooltip);
    canvas.addEventListener("click", (event) => this.#zoom(this.#nodeUnder(event)));
    byId("reset-zoom").addEventListener("click", () => {
      this.#zoom(this.#tree.root);
      this.#scroller.focus();
    });
    this.#scroller.addEventListener("keydown", (event) => this.#press(event));
    for (const type of ["scroll", "focus", "blur"]) this.#scroller.addEventListener(type, () => this.#draw());
    document.addEventListener("themechange", () => this.#draw());
    new ResizeObserver(() => {
      // `#layOut` may resize the observed element, and the browser reports an error if that happens in this callback.
      if (this.#size() !== this.#laidOutFor) requestAnimationFrame(() => this.#layOut());
    }).observe(this.#scroller);
    this.#layOut();
  }

  /**
   * @param {FlameTree} tree
   * @param {boolean} keepZoom
   */
  show(tree, keepZoom) {
    this.#tree = tree;
    this.#zoomed = keepZoom ? tree.counterpart(this.#zoomed) : tree.root;
    this.#cursor = null;
    if (!keepZoom) this.#scroller.scrollTop = 0;
    this.#layOut();
  }

  /**
   * @param {Uint8Array | null} matches By function.
   * @param {number} chosen The function to outline, or -1.
   */
  highlight(matches, chosen) {
    this.#matches = matches;
    this.#chosen = chosen;
    this.#draw();
  }

  /**
   * The left edge and the width, in pixels.
   * @param {FlameNode} node
   */
  #extent(node) {
    const zoomed = this.#zoomed;
    if (node.depth <= zoomed.depth) return [0, this.#width];
    const scale = this.#width / zoomed.weight;
    return [(node.left - zoomed.left) * scale, node.weight * scale];
  }

  #size() {
    return `${this.#scroller.clientWidth} by ${this.#scroller.clientHeight}`;
  }

  #layOut() {
    const rows = [];
    for (let node = this.#zoomed.parent; node; node = node.parent) rows.push([node]);
    rows.reverse();
    this.#leastWeight = (NARROWEST_FRAME * this.#zoomed.weight) / this.#scroller.offsetWidth;
    for (let row = [this.#zoomed]; row.length > 0;) {
      rows.push(row);
      row = row.flatMap((node) => this.#tree.childrenOf(node).filter((child) => child.weight >= this.#leastWeight));
    }
    this.#rows = rows;
    // The extra row is for the strips of `#drawNarrowCallees`.
    const height = (rows.length + 1) * ROW_HEIGHT;
    this.#canvas.style.height = "0";
    byId("flame-space").style.height = `${height}px`;
    this.#canvas.style.height = `${Math.min(height, this.#scroller.clientHeight)}px`;
    // The width is read last, because the new height may have added or removed the scroll bar.
    this.#width = this.#scroller.clientWidth;
    this.#laidOutFor = this.#size();
    byId("reset-zoom").hidden = this.#zoomed === this.#tree.root;
    this.#showStatus();
    this.#draw();
  }

  #showStatus() {
    const lines = this.#style.describe(this.#cursor ?? this.#zoomed);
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
        if (node.depth >= this.#zoomed.depth) this.#drawNarrowCallees(context, node);
      }
    }
    if (this.#scroller.matches(":focus-visible")) this.#outline(context, this.#cursor ?? this.#zoomed, "accent", 3);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {FlameNode} node
   */
  #drawFrame(context, node) {
    const [x, width] = this.#extent(node);
    const y = node.depth * ROW_HEIGHT;
    const matches = this.#matches?.[node.id];
    const [color, opacity] = matches ? ["match", 1] : node.parent ? this.#style.paint(node) : ["group", 1];
    const fade = node.depth < this.#zoomed.depth || (this.#matches && !matches) ? 0.45 : 1;
    context.beginPath();
    context.roundRect(x, y, width - Math.min(1, width / 4), ROW_HEIGHT - 1, width > 8 ? 2 : 0);
    context.fillStyle = themeColor("neutral");
    context.fill();
    context.globalAlpha = opacity * fade;
    context.fillStyle = themeColor(color);
    context.fill();
    context.globalAlpha = 1;
    if (node.parent && node.id === this.#chosen && width > 4) this.#outline(context, node, "text", 1);
    if (width < NARROWEST_LABEL) return;

    const [name, aside] = node.parent ? this.#style.label(node) : ["all", ""];
    const room = width - 2 * LABEL_MARGIN;
    const nameWidth = context.measureText(name).width;
    context.fillStyle = themeColor("text");
    context.fillText(nameWidth <= room ? name : cutToFit(context, name, room), x + LABEL_MARGIN, y + ROW_HEIGHT / 2);
    if (nameWidth < room && nameWidth + 8 + context.measureText(aside).width <= room) {
      context.globalAlpha = 0.68;
      context.fillText(aside, x + LABEL_MARGIN + nameWidth + 8, y + ROW_HEIGHT / 2);
      context.globalAlpha = 1;
    }
  }

  /**
   * Draws one low strip for all the callees that are too narrow for a frame. Empty space would look like own time.
   * @param {CanvasRenderingContext2D} context
   * @param {FlameNode} node
   */
  #drawNarrowCallees(context, node) {
    const children = this.#tree.childrenOf(node);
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
    if (node) showTooltip(event, this.#style.describe(node));
    else hideTooltip();
  }

  /** @param {FlameNode | null | undefined} node */
  #zoom(node) {
    if (!node) return;
    hideTooltip();
    this.#zoomed = node;
    this.#layOut();
    this.#moveTo(node);
  }

  /** @param {FlameNode | null | undefined} node */
  #moveTo(node) {
    if (!node) return;
    this.#cursor = node;
    const scroller = this.#scroller;
    const y = node.depth * ROW_HEIGHT;
    scroller.scrollTop = clamp(scroller.scrollTop, y + 2 * ROW_HEIGHT - scroller.clientHeight, y);
    this.#showStatus();
    this.#draw();
    if (node.parent) this.#onChoose(node.id);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const node = this.#cursor ?? this.#zoomed;
    const row = this.#rows[node.depth] ?? [];
    // Frames that are too narrow to draw can still be reached, and then zoomed to.
    const peers = row.includes(node) || !node.parent ? row : this.#tree.childrenOf(node.parent);
    const callee = node.depth < this.#zoomed.depth ? this.#rows[node.depth + 1][0] : this.#tree.childrenOf(node)[0];
    /** @type {Record<string, (() => void) | undefined>} */
    const actions = {
      ArrowUp: () => this.#moveTo(node.parent),
      ArrowDown: () => this.#moveTo(callee),
      ArrowLeft: () => this.#moveTo(peers[peers.indexOf(node) - 1]),
      ArrowRight: () => this.#moveTo(peers[peers.indexOf(node) + 1]),
      Home: () => this.#moveTo(this.#tree.root),
      End: () => this.#moveTo(this.#rows[this.#rows.length - 1][0]),
      Enter: () => this.#zoom(node),
      Escape: () => this.#zoom(this.#tree.root),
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
  // Visible characters are at least 3 pixels wide, so the rest of a very long name need not be measured.
  const characters = [...text.slice(0, room / 3)];
  const start = (/** @type {number} */ length) => `${characters.slice(0, length).join("")}…`;
  let [fits, tooLong] = [0, characters.length + 1];
  while (tooLong - fits > 1) {
    const middle = (fits + tooLong) >> 1;
    if (context.measureText(start(middle)).width <= room) fits = middle;
    else tooLong = middle;
  }
  return fits > 0 ? start(fits) : "";
}
