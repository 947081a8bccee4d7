// The Keys and Expand buttons, and the keyboard shortcuts that work anywhere on the page. Each panel handles its own keys.
import { byId } from "./dom.js";

/** @type {Record<string, string | undefined>} The control that each key clicks. */
const CONTROL_OF_KEY = { i: "invert", f: "fold", h: "hide-idle", e: "expand", t: "theme", "?": "show-keys" };

export function setUpKeys() {
  const search = byId("search", HTMLInputElement);
  byId("show-keys").addEventListener("click", () => {
    byId("keys").hidden = !byId("keys").hidden;
    byId("show-keys").setAttribute("aria-expanded", String(!byId("keys").hidden));
  });
  byId("expand").addEventListener("click", () => {
    byId("expand").textContent = byId("report").classList.toggle("tall") ? "Show the tables" : "Expand";
  });
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target instanceof HTMLSelectElement) return;
    const control = CONTROL_OF_KEY[event.key];
    if (event.target === search) {
      if (event.key === "Escape") {
        search.value = "";
        search.dispatchEvent(new Event("input"));
      }
      if (event.key === "Escape" || event.key === "Enter") byId("flames").focus();
    } else if (event.key === "/") {
      event.preventDefault();
      search.focus();
      search.select();
    } else if (control) {
      byId(control).click();
    }
  });
}
