// The report of one profile: its samples, its figures and their wording.
import { make } from "./dom.js";
import { FilterBar } from "./filter_bar.js";
import { hiddenMatches } from "./hidden_matches.js";
import { holdersPanel } from "./holders.js";
import { likeliestCause } from "./likeliest_cause.js";
import { memo } from "./memo.js";
import { MemoryView } from "./memory_view.js";
import { requestsPanel } from "./requests.js";
import { Selector } from "./selection.js";
import { blamedStacks, groupedStacks } from "./stacks.js";
import { STATES, isIdle, rankedStates, stateOf, statesCell, statesText } from "./states.js";
import { groupLabel } from "./tag_choices.js";
import { ORIGINS, swatch } from "./theme.js";
import { TimelineView } from "./timeline_view.js";
import { splitOf, sum } from "./totals.js";
import { counted, measureSuffix, percent, weightText, withCommas } from "./wording.js";
/** @import { FlameNode } from "./flame_tree.js" */
/** @import { FlameStyle } from "./flame_view.js" */
/** @import { Profile } from "./profile.js" */
/** @import { FigureColumn, Matches, Page, Scene } from "./scene.js" */
/** @import { Selection } from "./selection.js" */
/** @import { View, ViewStore } from "./view.js" */

/**
 * The opacity of a function's colour, from a hash of its name: neighbours differ, and a function always looks the same.
 * @param {string} name
 */
function shadeOf(name) {
  let hash = 0;
  for (let at = 0; at < Math.min(name.length, 64); ++at) hash = (hash * 31 + name.charCodeAt(at)) % 1009;
  return 0.7 + (0.3 * (hash % 16)) / 15;
}

/** @implements {Page} */
export class ReportPage {
  command = "pystack-sample report";
  unnumberedLines = "(a line that is not known)";
  pinned = -1;
  leastFullHeat = 0;
  heat = sum;
  whyNoLines = () => "No lines were sampled in this function.";

  /**
   * @param {Profile} profile
   * @param {boolean} showsIdle At first.
   */
  constructor(profile, showsIdle) {
    this.profile = profile;
    this.selector = new Selector(profile);
    this.firstView = { idle: showsIdle };
    // A file without states may still have its idle samples marked.
    this.hasStates = profile.tagSets.some((tags) => tags.has("state") && !isIdle(tags));
    const states = profile.tagSets.map(stateOf);
    this.layerOf = Uint8Array.from(profile.tagSetOf, (set) => states[set]);
    this.flameStyle = this.#flameStyle();
  }

  /** @param {ViewStore} store */
  makePanels(store) {
    const { timeline, calls, resident } = this.profile;
    const timelineView = timeline && new TimelineView(this, timeline, store);
    return [
      new FilterBar(this, store),
      ...(timelineView ? [timelineView] : []),
      ...(resident.length > 0 ? [new MemoryView(resident, timelineView?.axis)] : []),
      ...(timeline && calls.length > 0 ? [requestsPanel(calls, store)] : []),
      holdersPanel(this, store),
    ];
  }

  /** @param {View} view */
  groupIn({ group }) {
    return group === "thread" || group === "pid" || this.selector.keys.includes(group) ? group : "";
  }

  /** @param {View} view */
  samplesOf(view) {
    const load = this.#loadOf(this.selector.select(view));
    return {
      stacks: this.#stacksOf(view.blame && this.selector.canBlame, this.groupIn(view)),
      load,
      widths: load.weights,
    };
  }

  #loadOf = memo((/** @type {Selection} */ { entries, weights }) => {
    return { entries, weights, layerOf: this.layerOf, layerCount: STATES.length };
  });

  #stacksOf = memo((/** @type {boolean} */ blame, /** @type {string} */ group) => {
    const { tagSets, tagSetOf } = this.profile;
    const stacks = blame ? blamedStacks(this.profile) : this.profile.stacks;
    const labels = group && tagSets.map((tags) => groupLabel(tags, group));
    return labels ? groupedStacks(stacks, tagSetOf, labels) : stacks;
  });

  /** @type {Page["openingFunction"]} */
  openingFunction(view, stacks, load, totals) {
    const [from, to] = this.selector.select(view).range ?? [0, this.profile.timeline?.length ?? 0];
    return this.#likeliestCause(this.profile, stacks, load, totals, view.blame || this.profile.isOfHolders, to - from);
  }

  #likeliestCause = memo(likeliestCause);

  /**
   * Such as "250 of 1,000 samples". For a file without counts, the weights stand in.
   * @param {Scene} scene
   */
  describeSamples({ view, whole }) {
    const { samples, weights, measure } = this.profile;
    const shown = this.selector.select(view).samples;
    const [part, all] =
      samples && shown
        ? [sum(shown), sum(samples)].map(withCommas)
        : [sum(whole), sum(weights)].map((weight) => weightText(weight, measure));
    const text = samples ? counted(sum(samples), "sample") : all + measureSuffix(measure);
    return part === all ? text : `${part} of ${text}`;
  }

  /**
   * @param {Scene} scene
   * @param {Matches} matches
   */
  describeMatches(scene, matches) {
    const { measure } = this.profile;
    const matched = sum(splitOf(scene.load, matches.entries));
    const shown = matched > 0 ? `${percent(matched, sum(scene.whole))} matched` : "No match";
    const { weight, places, reveal } = hiddenMatches(this.profile, this.selector.select(scene.view), scene, matches);
    if (weight === 0) return (matched === 0 && this.#menuChoiceFor(scene.view)) || { text: shown, reveal: null };
    const amount = measure.kind === "samples" ? counted(weight, "sample") : weightText(weight, measure);
    return { text: `${shown}${matched > 0 ? "" : " in view"}; ${amount} hidden ${places.join(", ")}`, reveal };
  }

  /**
   * For a search that names no function, but a thread or the value of a tag.
   * @param {View} view
   */
  #menuChoiceFor({ search }) {
    const { lanes, menus } = this.selector;
    const choices = [
      ...lanes.map(({ id, label }) => ({ label, change: { threads: [id] } })),
      ...menus.flatMap((menu) => menu.choices.map(({ where, label }) => ({ label, change: { where: [where] } }))),
    ];
    const found = choices.find(({ label }) => label.toLowerCase().includes(search.trim().toLowerCase()));
    return found && { text: `No function, but ${found.label}`, reveal: { ...found.change, call: -1, search: "" } };
  }

  /**
   * Such as "40.0% (5.00 s, 500 samples)".
   * @param {Scene} scene
   * @param {FlameNode} node
   * @param {"own" | "total"} field
   */
  #amount({ view, tree, load, whole }, node, field) {
    const { measure } = this.profile;
    const { samples } = this.selector.select(view);
    const weight = tree[field](node, load.weights);
    const details = measure.kind === "samples" ? [] : [weightText(weight, measure) + measureSuffix(measure)];
    if (samples) details.push(counted(tree[field](node, samples), "sample"));
    return `${percent(weight, sum(whole))} (${details.join(", ")})`;
  }

  /** @returns {FlameStyle} */
  #flameStyle() {
    const origins = new Set(this.profile.stacks.functions.map(({ origin }) => origin));
    return {
      aside: ({ stacks }, { id }) => stacks.functions[id].shortPath,
      paint: ({ stacks }, { id }) => [ORIGINS[stacks.functions[id].origin].color, shadeOf(stacks.functions[id].name)],
      describe: (scene, node) => {
        const total = this.#amount(scene, node, "total");
        const hasOwn = node.parent && !scene.view.inverted;
        const amounts = hasOwn ? [`Total ${total}`, `Own ${this.#amount(scene, node, "own")}`] : [total];
        return this.hasStates ? [...amounts, statesText(scene.tree.splitOf(node))] : amounts;
      },
      stripColors: this.hasStates ? STATES : [],
      legend: ORIGINS.filter((_, origin) => origins.has(origin)),
    };
  }

  /** @type {Page["badges"]} */
  badges(id, _figures, { stacks }) {
    return [swatch(ORIGINS[stacks.functions[id].origin].color)];
  }

  /**
   * @param {"functions" | "lines" | "calls"} of
   * @returns {FigureColumn[]}
   */
  columns(of) {
    /** @type {(title: string, field: "own" | "total") => FigureColumn} */
    const weightColumn = (title, field) => ({
      title,
      style: this.profile.measure.kind === "bytes" ? "weight size" : "weight",
      key: (figures) => sum(figures[field]),
      cell: (figures, _id, { whole }) => {
        const [weight, all] = [sum(figures[field]), sum(whole)];
        if (weight === 0 || of === "lines") return make("td", "", weight > 0 ? percent(weight, all) : "");
        const amount = make("span", "aside", weightText(weight, this.profile.measure));
        const cell = make("td", "bar", amount, " ", make("span", "share", percent(weight, all)));
        cell.style.setProperty("--share", `${(100 * weight) / all}%`);
        return cell;
      },
    });
    /** @type {FigureColumn} */
    const states = {
      title: "State",
      style: "short",
      key: ({ total }) => -rankedStates(total)[0],
      cell: ({ total }) => statesCell(total),
    };
    const weights = [weightColumn("Own", "own"), weightColumn("Total", "total")].slice(of === "calls" ? 1 : 0);
    return this.hasStates ? [...weights, states] : weights;
  }
}
