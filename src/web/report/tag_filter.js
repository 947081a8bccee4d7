// The controls that choose samples by their tags: the menu of threads, a menu for each other key that tells samples
// apart, and the switch that hides idle samples. A sample is shown if every control lets it through.
import { byId, make } from "./dom.js";
import { isIdle, tagText, threadChoices, threadsOf, valueChoices, varyingKeys } from "./tag_choices.js";
import { percent, withCommas } from "./wording.js";
/** @import { Profile } from "./profile.js" */
/** @import { Choice } from "./tag_choices.js" */

// Further keys get no menu, and the toolbar says how many there are.
const MOST_TAG_MENUS = 16;

/** @typedef {{ select: HTMLSelectElement, choices: Choice[] }} Menu */

export class TagFilter {
  #hideIdle = byId("hide-idle", HTMLInputElement);
  #profile;
  #onChange;
  /** @type {Set<number>} The tag sets of idle samples. */
  #idleSets;
  #threadMenu;
  /** @type {Menu[]} */
  #tagMenus;

  /**
   * @param {Profile} profile
   * @param {boolean} showsIdle At first.
   * @param {() => void} onChange
   */
  constructor(profile, showsIdle, onChange) {
    this.#profile = profile;
    this.#onChange = onChange;
    const { tagSets, weights } = profile;
    this.#threadMenu = this.#fill(byId("threads", HTMLSelectElement), threadChoices(threadsOf(tagSets)));

    const keys = varyingKeys(tagSets);
    const weightOf = this.#weigher(weights);
    this.#tagMenus = keys.slice(0, MOST_TAG_MENUS).map((key) => {
      const select = make("select", "");
      byId("tags").append(make("label", "", make("span", "", tagText(key)), select));
      return this.#fill(select, valueChoices(tagSets, key, weightOf));
    });
    if (keys.length > MOST_TAG_MENUS) {
      byId("tags").append(make("span", "aside", `Tags without a menu: ${withCommas(keys.length - MOST_TAG_MENUS)}`));
    }

    this.#idleSets = new Set([...tagSets.keys()].filter((set) => isIdle(tagSets[set])));
    this.#hideIdle.disabled = this.#idleSets.size === 0 || this.#idleSets.size === tagSets.length;
    this.#hideIdle.checked = !showsIdle && !this.#hideIdle.disabled;
    this.#hideIdle.addEventListener("change", onChange);
  }

  /** By entry of the profile: 1 if the controls let it through. */
  shownEntries() {
    const shown = this.#shownSets();
    return Uint8Array.from(this.#profile.tagSetOf, (set) => Number(shown.has(set)));
  }

  /**
   * Writes beside each value of a tag its share of what the other controls let through.
   * @param {Float64Array} weights By entry, inside the selected time range.
   */
  showShares(weights) {
    const weightOf = this.#weigher(weights);
    for (const menu of this.#tagMenus) {
      const shown = this.#shownSets(menu);
      const parts = menu.choices.map(({ sets }) => weightOf(sets.filter((set) => shown.has(set))));
      // The first choice is the whole.
      for (let at = 1; at < parts.length; ++at) {
        menu.select.options[at].textContent = `${menu.choices[at].label} · ${percent(parts[at], parts[0])}`;
      }
    }
  }

  /**
   * If the menus leave nothing but idle samples, these are shown whatever the switch says.
   * @param {Menu} [ignored] A menu whose choice is not to count.
   */
  #shownSets(ignored) {
    let sets = [...this.#profile.tagSets.keys()];
    for (const menu of [this.#threadMenu, ...this.#tagMenus]) {
      // The first choice of every menu has all the tag sets.
      if (menu === ignored || menu.select.selectedIndex === 0) continue;
      const chosen = new Set(menu.choices[menu.select.selectedIndex].sets);
      sets = sets.filter((set) => chosen.has(set));
    }
    const busy = sets.filter((set) => !this.#idleSets.has(set));
    return new Set(this.#hideIdle.checked && busy.length > 0 ? busy : sets);
  }

  /**
   * @param {Float64Array} weights By entry.
   * @returns {(sets: number[]) => number} Gives the weight of all the entries that have one of these tag sets.
   */
  #weigher(weights) {
    const bySet = new Float64Array(this.#profile.tagSets.length);
    this.#profile.tagSetOf.forEach((set, entry) => (bySet[set] += weights[entry]));
    return (sets) => sets.reduce((total, set) => total + bySet[set], 0);
  }

  /**
   * @param {HTMLSelectElement} select
   * @param {Choice[]} choices
   * @returns {Menu}
   */
  #fill(select, choices) {
    /** @type {HTMLOptGroupElement | undefined} */
    let group;
    for (const { label, heading } of choices) {
      if (heading !== group?.label) {
        group = heading ? select.appendChild(Object.assign(make("optgroup", ""), { label: heading })) : undefined;
      }
      (group ?? select).append(make("option", "", label));
    }
    select.disabled = choices.length < 2;
    select.addEventListener("change", this.#onChange);
    return { select, choices };
  }
}
