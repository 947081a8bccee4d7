// Finding and making elements. Text only ever enters the page as text nodes.

/**
 * @template {HTMLElement} [T=HTMLElement]
 * @param {string} id
 * @param {new () => T} [type]
 * @returns {T}
 */
export function byId(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof (type ?? HTMLElement))) throw new Error(`the page lacks its part "${id}"`);
  return /** @type {T} */ (found);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

/**
 * @param {string} label
 * @param {() => void} action
 */
export function makeButton(label, action) {
  const button = make("button", "", label);
  button.addEventListener("click", action);
  return button;
}

/**
 * A name that loses its middle where it does not fit, since long names mostly differ at their end.
 * @param {string} text
 * @param {RegExp} kept Matches the end that stays.
 */
export function makeName(text, kept = /.{1,10}$/su) {
  const end = kept.exec(text.slice(-48))?.[0] ?? "";
  const start = text.slice(0, text.length - end.length);
  const name = make("span", "name", make("span", "", start), make("span", "", end));
  name.title = text;
  return name;
}

/**
 * Gives a canvas the screen's resolution for its present size, and clears it. Drawing is in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 */
export function freshContext(canvas) {
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const context = canvas.getContext("2d");
  if (!context) throw new Error("this browser cannot draw on a canvas");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "12px system-ui, sans-serif";
  context.textBaseline = "middle";
  return context;
}

/**
 * @param {number} value
 * @param {number} least
 * @param {number} most
 */
export function clamp(value, least, most) {
  return Math.max(least, Math.min(most, value));
}
