// The controls that a report and a comparison share: the switches, the tabs, the search box, and the keys that work
// wherever the focus is. Each panel handles its own arrow keys.
import { byId } from "./dom.js";
import { changeDetector } from "./memo.js";
import { NO_ZOOM } from "./view.js";
/** @import { FlameView } from "./flame_view.js" */
/** @import { Page, Scene } from "./scene.js" */
/** @import { View, ViewStore } from "./view.js" */

/** @type {Record<string, string | undefined>} The control that each key clicks. */
const CONTROL_OF_KEY = {
  i: "inverted",
  f: "fold",
  h: "idle",
  b: "blame",
  e: "expand",
  l: "all-lanes",
  t: "theme",
  "?": "show-keys",
};

/** The fields of a view that have a checkbox with their name as its id. */
const SWITCHES = /** @type {const} */ (["inverted", "fold", "idle", "blame"]);

/** By the id of its button: the panel that it makes tall, and its label before and after. */
const EXPANDERS = {
  expand: ["graph", "Expand", "Show the tables"],
  "all-lanes": ["lanes", "All lanes", "Fewer lanes"],
};

export class Controls {
  #search = byId("search", HTMLInputElement);
  #tabs = [...document.querySelectorAll("[role=tab]")].filter((tab) => tab instanceof HTMLButtonElement);
  #page;
  #store;
  #flames;
  #hasNewMatches = changeDetector();
  /** @type {Partial<View> | null} What brings the hidden matches into view. */
  #reveal = null;
  #hasMatchInGraph = false;

  /**
   * @param {Page} page
   * @param {ViewStore} store
   * @param {FlameView} flames
   */
  constructor(page, store, flames) {
    this.#page = page;
    this.#store = store;
    this.#flames = flames;
    for (const name of SWITCHES) {
      const box = byId(name, HTMLInputElement);
      // The holders' stacks are other stacks, to which neither the zoom nor the choice applies.
      const resets = name === "blame" ? { ...NO_ZOOM, waiter: -1, chosen: -1 } : {};
      box.addEventListener("change", () => store.step({ [name]: box.checked, ...resets }));
    }
    for (const [id, [tall]] of Object.entries(EXPANDERS)) {
      byId(id).addEventListener("click", () => store.step({ tall: store.view.tall === tall ? "" : tall }));
    }
    for (const tab of this.#tabs) tab.addEventListener("click", () => store.amend({ [tab.name]: tab.value }));
    this.#search.addEventListener("input", () => store.step({ search: this.#search.value }, "search"));
    byId("reveal").addEventListener("click", () => this.#goToMatch(true));
    byId("show-keys").addEventListener("click", () => {
      byId("keys").hidden = !byId("keys").hidden;
      byId("show-keys").ariaExpanded = String(!byId("keys").hidden);
    });
    document.addEventListener("keydown", (event) => this.#press(event));
  }

  /** @param {Scene} scene */
  show(scene) {
    const { view, load, widths, matches } = scene;
    for (const name of SWITCHES) byId(name, HTMLInputElement).checked = view[name];
    for (const [id, [tall, before, after]] of Object.entries(EXPANDERS)) {
      byId(id).textContent = view.tall === tall ? after : before;
    }
    byId("report").dataset.tall = view.tall;
    for (const tab of this.#tabs) {
      const isOpen = tab.value === (tab.name === "list" ? view.list : view.detail);
      tab.ariaSelected = String(isOpen);
      byId(`${tab.value}-pane`).hidden = !isOpen;
    }
    if (this.#search.value !== view.search) this.#search.value = view.search;
    if (!this.#hasNewMatches(matches, load, widths)) return;
    const { text, reveal } = matches ? this.#page.describeMatches(scene, matches) : { text: "", reveal: null };
    byId("matched").textContent = byId("matched").title = text;
    byId("reveal").hidden = !reveal;
    this.#reveal = reveal;
    this.#hasMatchInGraph = Boolean(matches?.entries.some((holds, entry) => holds && widths[entry] > 0));
  }

  /** @param {boolean} showsHidden Also if there are matches in view. */
  #goToMatch(showsHidden) {
    if (this.#reveal && (showsHidden || !this.#hasMatchInGraph)) this.#store.step(this.#reveal);
    this.#flames.goToMatch();
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    const isTyping = event.target === this.#search;
    const control = CONTROL_OF_KEY[event.key];
    if (event.key === "Escape") {
      // A search box that was entered and left alone is no step.
      if (!isTyping || this.#search.value) this.#store.undo();
      if (isTyping) byId("flames").focus();
    } else if (event.key === (isTyping ? "Enter" : "n")) {
      this.#goToMatch(false);
    } else if (event.key === "/" && !isTyping) {
      this.#search.focus();
      this.#search.select();
    } else if (control && !isTyping) {
      if (!byId(control).closest(".diff .of-report, [hidden]")) byId(control).click();
    } else {
      return;
    }
    event.preventDefault();
  }
}
