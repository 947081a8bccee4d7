// The one state of the page. Every panel is a function of it, and the address holds it.

/**
 * @typedef {object} View
 * @property {string[]} threads Ids of threads and processes, as in threads.js. Empty for all.
 * @property {string[]} where Each is `KEY=VALUE`.
 * @property {boolean} idle Whether idle samples count.
 * @property {number[]} range Its start and its end in nanoseconds. Empty for the whole run.
 * @property {number} call An index of `Profile.calls`, or -1.
 * @property {boolean} blame Waits for the GIL and for locks stand under their holders' stacks.
 * @property {number} waiter With `blame`: only the waits inside this function, or -1.
 * @property {string} group The key of the tag in which each stack is rooted, or "".
 * @property {boolean} fold
 * @property {boolean} inverted
 * @property {boolean} before In a comparison: the widths are those of the earlier version.
 * @property {number[]} zoom The functions from the root to a frame, before folding.
 * @property {number[]} invertedZoom The same in the inverted graph. Each graph has only the samples of the other's zoom.
 * @property {string} search
 * @property {number} chosen The function that the user chose, or -1.
 * @property {string} list The tab of the left table.
 * @property {number} order Of the table of functions, as in `TableView`.
 * @property {string} detail The tab of the right one.
 * @property {string} tall The panel that has most of the height: "graph", "lanes" or "".
 */

/** @type {View} */
export const PLAIN_VIEW = {
  threads: [],
  where: [],
  idle: false,
  range: [],
  call: -1,
  blame: false,
  waiter: -1,
  group: "",
  fold: false,
  inverted: false,
  before: false,
  zoom: [],
  invertedZoom: [],
  search: "",
  chosen: -1,
  list: "functions",
  order: 0,
  detail: "source",
  tall: "",
};

export const NO_ZOOM = { zoom: PLAIN_VIEW.zoom, invertedZoom: PLAIN_VIEW.invertedZoom };

const LISTS_OF_TEXT = ["threads", "where"];
/** @type {Record<string, string[]>} */
const CHOICES = { list: ["functions", "requests", "verdicts"], detail: ["source", "calls"], tall: ["graph", "lanes"] };
const MOST_STEPS = 100;

/**
 * What differs from `first`, in the form of a URL's query.
 * @param {View} view
 * @param {View} first
 */
function addressOf(view, first) {
  const query = new URLSearchParams();
  for (const [key, value] of Object.entries(view)) {
    if (String(value) === String(first[/** @type {keyof View} */ (key)])) continue;
    if (!Array.isArray(value)) query.set(key, String(value));
    else if (LISTS_OF_TEXT.includes(key)) for (const item of value) query.append(key, String(item));
    else query.set(key, value.join("."));
  }
  return String(query);
}

/**
 * A link may have been edited, or made for another file. So each value gets the right type here, and those who use
 * the view take an id that the profile lacks for none.
 * @param {string} address
 * @param {View} first
 */
function viewAt(address, first) {
  const query = new URLSearchParams(address);
  const entries = Object.entries(first).map(([key, usual]) => {
    const text = query.get(key);
    if (text === null) return [key, usual];
    if (LISTS_OF_TEXT.includes(key)) return [key, query.getAll(key)];
    if (Array.isArray(usual)) return [key, /^\d+(\.\d+)*$/.test(text) ? text.split(".").map(Number) : usual];
    if (key in CHOICES) return [key, CHOICES[key].includes(text) ? text : usual];
    if (typeof usual === "number") return [key, /^\d+$/.test(text) ? Number(text) : usual];
    return [key, typeof usual === "boolean" ? text === "true" : text];
  });
  return /** @type {View} */ (Object.fromEntries(entries));
}

export class ViewStore {
  #first;
  #onChange;
  /** @type {string[]} The addresses before each step that `undo` can take back. */
  #steps = [];
  // The name that the last step was given, until something else happens.
  #gesture = "";

  /**
   * @param {View} first The view of an address that says nothing.
   * @param {() => void} onChange
   */
  constructor(first, onChange) {
    this.#first = first;
    this.#onChange = onChange;
    this.view = this.#readAddress();
    addEventListener("popstate", () => {
      this.view = this.#readAddress();
      onChange();
    });
  }

  /**
   * A change that Back and Esc undo.
   * @param {Partial<View>} change
   * @param {string} [gesture] Consecutive changes with the same name, such as the letters of a search, are one step.
   */
  step(change, gesture = "") {
    const [view, address] = [{ ...this.view, ...change }, addressOf(this.view, this.#first)];
    if (addressOf(view, this.#first) === address) return;
    const isNew = !gesture || gesture !== this.#gesture;
    if (isNew) this.#steps = [...this.#steps.slice(1 - MOST_STEPS), address];
    this.#show(view, isNew, gesture);
  }

  /**
   * A change that is too small for a step of its own.
   * @param {Partial<View>} change
   */
  amend(change) {
    this.#show({ ...this.view, ...change }, false);
  }

  /** Takes the last step back. A view that came from a link has no steps, and gives way to the first view. */
  undo() {
    const address = this.#steps.pop() ?? "";
    if (address !== addressOf(this.view, this.#first)) this.#show(viewAt(address, this.#first), true);
  }

  #readAddress() {
    this.#steps = history.state?.steps ?? [];
    this.#gesture = "";
    return viewAt(location.hash.slice(1), this.#first);
  }

  /**
   * @param {View} view
   * @param {boolean} isNewEntry Of the browser's history.
   */
  #show(view, isNewEntry, gesture = "") {
    this.view = view;
    this.#gesture = gesture;
    try {
      history[isNewEntry ? "pushState" : "replaceState"](
        { steps: this.#steps },
        "",
        `#${addressOf(view, this.#first)}`,
      );
    } catch {
      // Browsers refuse this in a sandboxed frame, and after hundreds of changes in a few seconds.
    }
    this.#onChange();
  }
}
