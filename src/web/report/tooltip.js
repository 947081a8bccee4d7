// The box that follows the pointer.
import { byId, make } from "./dom.js";

const POINTER_GAP = 14;

/**
 * @param {MouseEvent} event
 * @param {string[]} lines
 */
export function showTooltip({ clientX, clientY }, lines) {
  const box = byId("tooltip");
  box.replaceChildren(...lines.map((line) => make("div", "", line)));
  box.hidden = false;
  const below = clientY + POINTER_GAP;
  const top = below + box.offsetHeight < innerHeight ? below : clientY - POINTER_GAP - box.offsetHeight;
  box.style.left = `${Math.max(0, Math.min(clientX + POINTER_GAP, innerWidth - box.offsetWidth - POINTER_GAP))}px`;
  box.style.top = `${Math.max(0, top)}px`;
}

export function hideTooltip() {
  byId("tooltip").hidden = true;
}
