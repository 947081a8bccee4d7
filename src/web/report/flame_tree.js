// The call tree. A node's children are computed on first use, so frames that are too narrow to draw cost nothing.
/** @import { Paths } from "./profile.js" */

/**
 * @typedef {object} FlameNode
 * @property {number} id Its function, or -1 for the root.
 * @property {FlameNode | null} parent
 * @property {number} depth
 * @property {number} left Its left edge, as the weight from the left edge of the root.
 * @property {number} weight
 * @property {number} from The paths that pass through it are `FlameTree.#order[from]` to `#order[to - 1]`.
 * @property {number} to
 * @property {FlameNode[] | null} children
 */

export class FlameTree {
  #paths;
  #weights;
  #inverted;
  // The indexes of the paths, arranged so that the paths through each computed node are consecutive.
  #order;
  // Scratch space for `#split`. `#places` has an element for each key of `#keyAt`, and is all zero between calls.
  #sorted;
  #places;

  /**
   * @param {Paths} paths
   * @param {Float64Array} weights
   * @param {number} functionCount
   * @param {boolean} inverted Whether the innermost frames hang from the root.
   */
  constructor(paths, weights, functionCount, inverted) {
    this.#paths = paths;
    this.#weights = weights;
    this.#inverted = inverted;
    this.#order = new Int32Array(weights.length).map((_, path) => path);
    this.#sorted = new Int32Array(weights.length);
    this.#places = new Int32Array(functionCount + 1);
    this.root = this.#node(-1, null, 0, weights.length);
  }

  /**
   * The sum of `weights`, which need not be the tree's own, over the paths through a node.
   * @param {{ from: number, to: number }} node
   * @param {Float64Array} weights
   */
  total({ from, to }, weights) {
    let total = 0;
    for (let at = from; at < to; ++at) total += weights[this.#order[at]];
    return total;
  }

  /**
   * The sum of `weights` over the paths that end at a node.
   * @param {FlameNode} node
   * @param {Float64Array} weights
   */
  own({ from, to, depth }, weights) {
    let own = 0;
    for (let at = from; at < to; ++at) if (this.#keyAt(this.#order[at], depth) === 0) own += weights[this.#order[at]];
    return own;
  }

  /**
   * The children that have any weight, the heaviest first.
   * @param {FlameNode} node
   */
  childrenOf(node) {
    if (node.children) return node.children;
    node.children = this.#split(node)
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
   * The node with the same path from the root as `other`, a node of another tree. If this tree has only the start of
   * that path, the last node of that start.
   * @param {FlameNode} other
   */
  counterpart(other) {
    const ids = [];
    for (let node = other; node.parent; node = node.parent) ids.push(node.id);
    let found = this.root;
    for (const id of ids.reverse()) {
      const child = this.childrenOf(found).find((candidate) => candidate.id === id);
      if (!child) break;
      found = child;
    }
    return found;
  }

  /**
   * @param {number} id
   * @param {FlameNode | null} parent
   * @param {number} from
   * @param {number} to
   * @returns {FlameNode}
   */
  #node(id, parent, from, to) {
    const node = { id, parent, depth: parent ? parent.depth + 1 : 0, left: 0, weight: 0, from, to, children: null };
    node.weight = this.total(node, this.#weights);
    return node;
  }

  /**
   * 1 + the function that follows the node at `depth` on a path, or 0 if the path ends at that node.
   * @param {number} path
   * @param {number} depth
   */
  #keyAt(path, depth) {
    const { starts, items } = this.#paths;
    if (depth >= starts[path + 1] - starts[path]) return 0;
    return items[this.#inverted ? starts[path + 1] - 1 - depth : starts[path] + depth] + 1;
  }

  /**
   * Makes a node's children, by a counting sort of its paths on their next function.
   * @param {FlameNode} node
   */
  #split(node) {
    const { from, to, depth } = node;
    const order = this.#order;
    const places = this.#places;
    const keys = [];
    for (let at = from; at < to; ++at) {
      const key = this.#keyAt(order[at], depth);
      if (places[key]++ === 0) keys.push(key);
    }
    if (keys.length > 1) {
      let next = from;
      for (const key of keys) [places[key], next] = [next, next + places[key]];
      for (let at = from; at < to; ++at) this.#sorted[places[this.#keyAt(order[at], depth)]++] = order[at];
      order.set(this.#sorted.subarray(from, to), from);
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
