// The call tree. A node's children are computed on first use, so frames that are too narrow to draw cost nothing.
/** @import { Stacks } from "./profile.js" */
/** @import { Load, Split } from "./totals.js" */

/**
 * @typedef {object} FlameNode
 * @property {number} id Its function, or -1 for the root.
 * @property {FlameNode | null} parent
 * @property {number} depth
 * @property {number} left Its left edge, as the weight from the left edge of the root.
 * @property {number} weight
 * @property {number} from The entries that pass through it are `FlameTree.#order[from]` to `#order[to - 1]`.
 * @property {number} to
 * @property {FlameNode[] | null} children
 * @property {Split | null} split
 */

export class FlameTree {
  #stacks;
  #weights;
  #load;
  #inverted;
  // The entries, arranged so that those through each computed node are consecutive.
  #order;
  // Scratch space for `#makeChildren`. `#places` has an element for each key of `#keyAt`, and is all zero between calls.
  #sorted;
  #keys;
  #places;

  /**
   * @param {Stacks} stacks
   * @param {Float64Array} widths By entry.
   * @param {Load} load For `splitOf`.
   * @param {boolean} inverted Whether the innermost frames hang from the root, or from their group's frame.
   * @param {Int32Array} entries
   */
  constructor(stacks, widths, load, inverted, entries) {
    this.#stacks = stacks;
    this.#weights = widths;
    this.#load = load;
    this.#inverted = inverted;
    this.#order = entries.slice();
    this.#sorted = new Int32Array(this.#order.length);
    this.#keys = new Int32Array(this.#order.length);
    this.#places = new Int32Array(stacks.functions.length + 1);
    this.root = this.#node(-1, null, 0, this.#order.length);
  }

  /** @param {FlameNode} node */
  entriesOf({ from, to }) {
    return this.#order.subarray(from, to);
  }

  /** @param {FlameNode} node */
  splitOf(node) {
    if (node.split) return node.split;
    const { weights, layerOf, layerCount } = this.#load;
    const split = new Float64Array(layerCount);
    const order = this.#order;
    for (let at = node.from; at < node.to; ++at) split[layerOf[order[at]]] += weights[order[at]];
    return (node.split = split);
  }

  /**
   * The sum of `weights`, which need not be the tree's own, over the entries through a node.
   * @param {{ from: number, to: number }} node
   * @param {Float64Array} weights
   */
  total({ from, to }, weights) {
    let total = 0;
    const order = this.#order;
    for (let at = from; at < to; ++at) total += weights[order[at]];
    return total;
  }

  /**
   * The sum of `weights` over the entries that end at a node.
   * @param {FlameNode} node
   * @param {Float64Array} weights
   */
  own({ from, to, depth }, weights) {
    let own = 0;
    const { starts } = this.#stacks;
    for (const entry of this.#order.subarray(from, to))
      if (starts[entry + 1] - starts[entry] === depth) own += weights[entry];
    return own;
  }

  /**
   * The children that have any weight, the heaviest first.
   * @param {FlameNode} node
   */
  childrenOf(node) {
    if (node.children) return node.children;
    node.children = this.#makeChildren(node)
      .filter((child) => child.weight > 0)
      .sort((a, b) => b.weight - a.weight || a.id - b.id);
    let left = node.left;
    for (const child of node.children) {
      child.left = left;
      left += child.weight;
    }
    return node.children;
  }

  /**
   * The node that these functions lead to from the root. If the tree has only the start of that path, its last node.
   * @param {number[]} path
   */
  nodeAt(path) {
    let found = this.root;
    for (const id of path) {
      const child = this.childrenOf(found).find((candidate) => candidate.id === id);
      if (!child) break;
      found = child;
    }
    return found;
  }

  /**
   * The paths to the first marked frame of each stack, from the widest down.
   * @param {Uint8Array} marks By frame.
   * @param {Uint8Array} holds By entry: whether it has any marked frame.
   * @param {FlameNode} top Only the stacks through this node count.
   * @returns {(() => number[])[]} Each path is made on demand.
   */
  pathsTo(marks, holds, top) {
    const { starts, frames, frameFunction } = this.#stacks;
    /** @type {Map<number, { weight: number, entry: number, length: number }>} By a hash of the path. */
    const found = new Map();
    for (const entry of this.entriesOf(top)) {
      const weight = this.#weights[entry];
      if (weight === 0 || holds[entry] === 0) continue;
      const [start, end] = [starts[entry], starts[entry + 1]];
      for (let depth = 0, hash = 0; depth < end - start; ++depth) {
        const offset = this.#offsetOf(depth);
        const frame = frames[(offset < 0 ? end : start) + offset];
        hash = (Math.imul(hash, 0x01000193) + frameFunction[frame] + 1) >> 0;
        if (marks[frame] === 0) continue;
        const known = found.get(hash);
        if (known) known.weight += weight;
        else found.set(hash, { weight, entry, length: depth + 1 });
        break;
      }
    }
    return [...found.values()]
      .sort((a, b) => b.weight - a.weight)
      .map(
        ({ entry, length }) =>
          () =>
            Array.from({ length }, (_, depth) => this.#keyAt(entry, depth) - 1),
      );
  }

  /**
   * @param {number} id
   * @param {FlameNode | null} parent
   * @param {number} from
   * @param {number} to
   * @returns {FlameNode}
   */
  #node(id, parent, from, to) {
    const depth = parent ? parent.depth + 1 : 0;
    const weight = this.total({ from, to }, this.#weights);
    return { id, parent, depth, left: 0, weight, from, to, children: null, split: null };
  }

  /**
   * Where in a stack the frame that follows a node is: from its start, or if that is negative, from its end.
   * @param {number} depth Of the node.
   */
  #offsetOf(depth) {
    if (!this.#inverted) return depth;
    return this.#stacks.isRooted ? 0 - depth : -1 - depth;
  }

  /**
   * 1 + the function that follows the node at `depth` in an entry's stack, or 0 if the stack ends at that node.
   * @param {number} entry
   * @param {number} depth
   */
  #keyAt(entry, depth) {
    const { starts, frames, frameFunction } = this.#stacks;
    if (depth >= starts[entry + 1] - starts[entry]) return 0;
    const offset = this.#offsetOf(depth);
    return frameFunction[frames[starts[offset < 0 ? entry + 1 : entry] + offset]] + 1;
  }

  /**
   * Makes a node's children, by a counting sort of its entries on their next function.
   * @param {FlameNode} node
   */
  #makeChildren(node) {
    const { from, to, depth } = node;
    const [order, sorted, keyOf, places] = [this.#order, this.#sorted, this.#keys, this.#places];
    // Stacks lie far apart in memory. With nothing else in this loop, the processor fetches many at once.
    const { starts, frames, frameFunction } = this.#stacks;
    const offset = this.#offsetOf(depth);
    const side = offset < 0 ? 1 : 0;
    for (let at = from; at < to; ++at) {
      const entry = order[at];
      keyOf[at] = depth < starts[entry + 1] - starts[entry] ? frames[starts[entry + side] + offset] : -1;
    }
    const keys = [];
    for (let at = from; at < to; ++at) {
      const key = (keyOf[at] = keyOf[at] < 0 ? 0 : frameFunction[keyOf[at]] + 1);
      if (places[key]++ === 0) keys.push(key);
    }
    if (keys.length > 1) {
      let next = from;
      for (const key of keys) [places[key], next] = [next, next + places[key]];
      for (let at = from; at < to; ++at) sorted[places[keyOf[at]]++] = order[at];
      order.set(sorted.subarray(from, to), from);
    } else if (keys.length === 1) {
      places[keys[0]] = to;
    }
    const children = [];
    let start = from;
    for (const key of keys) {
      if (key > 0) children.push(this.#node(key - 1, node, start, places[key]));
      start = places[key];
      places[key] = 0;
    }
    return children;
  }
}
