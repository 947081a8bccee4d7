// Goes between the zoom of a view and the nodes of a tree. A view holds the path before folding, so that the zoom
// outlasts that switch.
import { framesOf, placesAfterFolding } from "./stacks.js";
/** @import { FlameNode } from "./flame_tree.js" */
/** @import { Stacks } from "./profile.js" */
/** @import { Scene } from "./scene.js" */
/** @import { View } from "./view.js" */

/**
 * Turns a call path into the order of an inverted tree, or back. The frame of a group stays first.
 * @template Item
 * @param {Item[]} path
 * @param {Stacks} stacks
 * @param {boolean} inverted
 */
function oriented(path, { isRooted }, inverted) {
  if (!inverted) return path;
  return isRooted ? path.slice(0, 1).concat(path.slice(1).reverse()) : path.slice().reverse();
}

/**
 * The path of a view's zoom in a tree of these stacks.
 * @param {number[]} zoom
 * @param {Stacks} stacks
 * @param {boolean} inverted
 */
export function pathOfZoom(zoom, stacks, inverted) {
  if (!stacks.folded) return zoom;
  const calls = oriented(zoom, stacks, inverted);
  const kept = placesAfterFolding(stacks, calls).map((place) => calls[place]);
  return oriented(kept, stacks, inverted);
}

/**
 * The change of view that zooms to a node.
 * @param {Scene} scene
 * @param {FlameNode} node
 * @returns {Partial<View>}
 */
export function zoomTo({ view, unfolded, stacks, tree, widths }, node) {
  const heaviest = tree.entriesOf(node).reduce((best, entry) => (widths[best] >= widths[entry] ? best : entry), -1);
  const calls = Array.from(framesOf(unfolded, heaviest), (frame) => unfolded.frameFunction[frame]);
  const all = oriented([...calls.keys()], stacks, view.inverted);
  const drawn = stacks.folded ? oriented(placesAfterFolding(stacks, calls), stacks, view.inverted) : all;
  const path = all.slice(0, all.indexOf(drawn[node.depth - 1]) + 1).map((place) => calls[place]);
  return view.inverted ? { invertedZoom: path } : { zoom: path };
}
