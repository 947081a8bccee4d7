// The controls of a report that choose and group samples: the menus of threads, tags and groups, the key to the states,
// and a button for each limit that has no control of its own.
import { byId, make, makeButton } from "./dom.js";
import { changeDetector } from "./memo.js";
import { STATES, rankedStates } from "./states.js";
import { tagText } from "./tag_choices.js";
import { swatch } from "./theme.js";
import { NO_THREAD } from "./threads.js";
import { sum } from "./totals.js";
import { NO_ZOOM, PLAIN_VIEW } from "./view.js";
import { percent, timeText, withCommas } from "./wording.js";
/** @import { ReportPage } from "./report_page.js" */
/** @import { Scene } from "./scene.js" */
/** @import { ViewStore } from "./view.js" */

export class FilterBar {
  #threads = byId("threads", HTMLSelectElement);
  #group = byId("group", HTMLSelectElement);
  // Stands in the menu for threads that were chosen in the lanes.
  #severalThreads = Object.assign(new Option("", "several"), { hidden: true });
  #page;
  #store;
  #selects;
  #hasChanged = changeDetector();

  /**
   * @param {ReportPage} page
   * @param {ViewStore} store
   */
  constructor(page, store) {
    this.#page = page;
    this.#store = store;
    const { menus, keysWithoutMenu, canHideIdle, canBlame } = page.selector;
    this.#fillThreads();
    this.#fillGroups();
    this.#selects = menus.map(({ key, choices }) => {
      const select = make(
        "select",
        "",
        new Option("All", ""),
        ...choices.map(({ label, where }) => new Option(label, where)),
      );
      select.addEventListener("change", () => {
        const others = store.view.where.filter((where) => !choices.some((choice) => choice.where === where));
        store.step({ where: select.value ? [...others, select.value] : others });
      });
      byId("tags").append(make("label", "", make("span", "", tagText(key)), select));
      return select;
    });
    if (keysWithoutMenu > 0)
      byId("tags").append(make("span", "aside", `Tags without a menu: ${withCommas(keysWithoutMenu)}`));
    byId("idle", HTMLInputElement).disabled = !canHideIdle;
    byId("blame", HTMLInputElement).disabled = !canBlame;
  }

  #fillThreads() {
    const { lanes } = this.#page.selector;
    const processes = lanes.filter(({ isProcess }) => isProcess).length;
    const counted = lanes.some(({ label }) => label === NO_THREAD) ? "threads" : `${withCommas(lanes.length)} threads`;
    const all = processes > 0 ? `All ${withCommas(processes)} processes` : `All ${counted}`;
    if (lanes.length > 1) this.#threads.append(new Option(all, ""));
    /** @type {HTMLElement} */
    let parent = this.#threads;
    for (const { id, label, isProcess } of lanes) {
      if (isProcess) parent = this.#threads.appendChild(Object.assign(make("optgroup", ""), { label }));
      parent.append(new Option(isProcess ? `${label}, all threads` : label, lanes.length > 1 ? id : ""));
    }
    this.#threads.disabled = lanes.length < 2;
    this.#threads.addEventListener("change", () => {
      const threads = this.#threads.value ? [this.#threads.value] : PLAIN_VIEW.threads;
      this.#store.step(this.#page.selector.withThreads(this.#store.view, threads));
    });
  }

  #fillGroups() {
    const { lanes, keys } = this.#page.selector;
    this.#group.append(new Option("No groups", ""));
    if (lanes.some(({ isProcess }) => isProcess)) this.#group.append(new Option("By process", "pid"));
    if (lanes.length > 1) this.#group.append(new Option("By thread", "thread"));
    for (const key of keys) this.#group.append(new Option(`By ${tagText(key)}`, key));
    this.#group.hidden = this.#group.length < 2;
    this.#group.addEventListener("change", () => this.#store.step({ group: this.#group.value, ...NO_ZOOM }));
  }

  /** @param {Scene} scene */
  show(scene) {
    const { view, load, whole } = scene;
    this.#group.value = this.#page.groupIn(view);
    if (!this.#hasChanged(load)) return;
    const { lanes, menus } = this.#page.selector;
    const chosen = lanes.filter(({ id }) => view.threads.includes(id));
    this.#severalThreads.remove();
    this.#severalThreads.text = `${chosen.length} lanes`;
    if (chosen.length > 1) this.#threads.append(this.#severalThreads);
    this.#threads.value = chosen.length > 1 ? this.#severalThreads.value : (chosen[0]?.id ?? "");
    menus.forEach(({ choices }, at) => {
      this.#selects[at].selectedIndex = 1 + choices.findIndex(({ where }) => view.where.includes(where));
    });
    this.#showShares(scene);
    this.#showLimits(scene);
    const states = this.#page.hasStates ? rankedStates(whole) : [];
    byId("states").replaceChildren(
      ...states.map((state) =>
        make("li", "", swatch(STATES[state]), `${STATES[state]} ${percent(whole[state], sum(whole))}`),
      ),
    );
  }

  /**
   * Writes beside each value of a tag its share of what the other controls let through.
   * @param {Scene} scene
   */
  #showShares({ view }) {
    const { selector } = this.#page;
    const { hidden, weightsInRange } = selector.select(view);
    selector.menus.forEach(({ bit, choices }, at) => {
      const bySet = selector.weightsBySet(weightsInRange.map((weight, entry) => (hidden[entry] & ~bit ? 0 : weight)));
      const all = sum(bySet);
      choices.forEach(({ label, sets }, index) => {
        const weight = sets.reduce((total, set) => total + bySet[set], 0);
        this.#selects[at].options[index + 1].text = `${label} · ${percent(weight, all)}`;
      });
    });
  }

  /** @param {Scene} scene */
  #showLimits({ view }) {
    const { calls, stacks } = this.#page.profile;
    const [call, waiter] = [calls[view.call], view.blame && stacks.functions[view.waiter]];
    const buttons = [
      call && makeButton(`${tagText(call.name)}, ${timeText(call.length)} ✕`, () => this.#store.step({ call: -1 })),
      waiter &&
        makeButton(`Who kept ${tagText(waiter.name)} waiting ✕`, () =>
          this.#store.step({ blame: false, waiter: -1, chosen: view.waiter, ...NO_ZOOM }),
        ),
    ];
    byId("limits").replaceChildren(...buttons.filter((button) => button instanceof Node));
  }
}
