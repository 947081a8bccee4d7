// Switches between the light and the dark theme, and gives the canvases the stylesheet's colours.
import { byId, make } from "./dom.js";

/** In the order of `Origin` in formats/flame_colors.h. */
export const ORIGINS = [
  { color: "user", name: "Your code" },
  { color: "package", name: "Libraries" },
  { color: "stdlib", name: "Standard library" },
  { color: "native", name: "Native" },
  { color: "jit", name: "JIT" },
  { color: "marker", name: "Markers" },
  { color: "group", name: "Threads and tasks" },
];

/** @type {Map<string, string>} */
const knownColors = new Map();

/** @param {string} name A custom property of report.css, without the leading dashes. */
export function themeColor(name) {
  const color = knownColors.get(name) ?? getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
  knownColors.set(name, color);
  return color;
}

/** @param {string} color */
export function swatch(color) {
  const element = make("span", "swatch");
  element.style.setProperty("--color", `var(--${color})`);
  return element;
}

/** Follows the system's setting, and the button. Each change fires `themechange` on the document. */
export function setUpTheme() {
  const root = document.documentElement;
  /** @param {boolean} dark */
  const apply = (dark) => {
    root.dataset.theme = dark ? "dark" : "light";
    byId("theme").textContent = dark ? "Light" : "Dark";
    knownColors.clear();
    document.dispatchEvent(new Event("themechange"));
  };
  const system = matchMedia("(prefers-color-scheme: dark)");
  system.addEventListener("change", () => apply(system.matches));
  byId("theme").addEventListener("click", () => apply(root.dataset.theme !== "dark"));
  apply(system.matches);
}
