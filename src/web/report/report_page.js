// The report of one profile: it keeps the panels in step with the controls.
import { byId, make } from "./dom.js";
import { FlameTree } from "./flame_tree.js";
import { FlameView } from "./flame_view.js";
import { ORIGIN, fullPlace, functionPaths, shortPlace } from "./profile.js";
import { runSearch } from "./search.js";
import { showSource } from "./source_view.js";
import { TableView, textCell } from "./table_view.js";
import { TagFilter } from "./tag_filter.js";
import { ORIGINS, showLegend, swatch } from "./theme.js";
import { valuesInRange } from "./timeline.js";
import { TimelineView } from "./timeline_view.js";
import { containing, ownAndTotal, sum } from "./totals.js";
import { counted, measureSuffix, percent, weightText, withCommas } from "./wording.js";
/** @import { FlameNode } from "./flame_tree.js" */
/** @import { Profile } from "./profile.js" */
/** @import { Column } from "./table_view.js" */

/**
 * The opacity of a function's colour, from a hash of its name: neighbours differ, and a function always looks the same.
 * @param {string} name
 */
function shadeOf(name) {
  let hash = 0;
  for (let at = 0; at < Math.min(name.length, 64); ++at) hash = (hash * 31 + name.charCodeAt(at)) % 1009;
  return 0.7 + (0.3 * (hash % 16)) / 15;
}

export class ReportPage {
  #fold = byId("fold", HTMLInputElement);
  #invert = byId("invert", HTMLInputElement);
  #profile;
  #filter;
  #timeline;
  #table;
  #flames;
  #paths;
  #view;
  /** @type {ReturnType<typeof runSearch>} */
  #matches = null;
  // The function whose source is shown and whose weight the timeline traces, or -1.
  #chosen = -1;

  /**
   * @param {Profile} profile
   * @param {boolean} showsIdle At first.
   */
  constructor(profile, showsIdle) {
    this.#profile = profile;
    const refresh = () => this.#refresh(true);
    this.#filter = new TagFilter(profile, showsIdle, refresh);
    this.#timeline = profile.timeline && new TimelineView(profile.timeline, refresh);
    byId("timeline-panel").hidden = !profile.timeline;
    this.#paths = functionPaths(profile, false);
    this.#view = this.#compute();
    this.#table = new TableView(this.#columns(), 0, (id) => this.#choose(id));
    this.#flames = new FlameView(this.#view.tree, this.#flameStyle(), (id) => this.#choose(id));

    this.#invert.addEventListener("change", () => this.#refresh(false));
    this.#fold.addEventListener("change", () => {
      this.#paths = functionPaths(profile, this.#fold.checked);
      this.#refresh(false);
    });
    byId("search").addEventListener("input", () => this.#search());
    const origins = new Set(profile.functions.map(({ origin }) => origin));
    showLegend(ORIGINS.filter((_, origin) => origins.has(origin)));
    this.#showView();
  }

  /** The figures for the time range and the tags that are selected. */
  #compute() {
    const profile = this.#profile;
    const range = this.#timeline?.range;
    const inRange = profile.timeline && range ? valuesInRange(profile.timeline, range, profile.weights.length) : profile;
    const shown = this.#filter.shownEntries();
    /** @param {Float64Array} values By entry. */
    const select = (values) => {
      const byEntry = values.map((value, entry) => value * shown[entry]);
      return { byEntry, ...ownAndTotal(this.#paths, byEntry, profile.functions.length) };
    };
    const weights = select(inRange.weights);
    const samples = profile.samples && inRange.samples && select(inRange.samples);
    const tree = new FlameTree(this.#paths, weights.byEntry, profile.functions.length, this.#invert.checked);
    return { shown, weightsInRange: inRange.weights, weights, samples, tree };
  }

  /** @param {boolean} keepZoom */
  #refresh(keepZoom) {
    this.#view = this.#compute();
    this.#flames.show(this.#view.tree, keepZoom);
    this.#showView();
  }

  #showView() {
    byId("shown").textContent = this.#describeSelection();
    this.#filter.showShares(this.#view.weightsInRange);
    const { own, total } = this.#view.weights;
    // If the chosen function is out of view, choose the one with the most own weight. Markers have no source to show.
    if (!(total[this.#chosen] > 0)) {
      const { functions } = this.#profile;
      const heat = (/** @type {number} */ id) => (id >= 0 && functions[id].origin < ORIGIN.marker ? own[id] : 0);
      this.#chosen = own.reduce((best, _, id) => (heat(id) > heat(best) ? id : best), -1);
    }
    this.#search();
  }

  /** Such as "250 of 1,000 samples". For a file without counts, the weights stand in. */
  #describeSelection() {
    const { samples, weights, measure } = this.#profile;
    const [part, whole] =
      samples && this.#view.samples
        ? [sum(this.#view.samples.byEntry), sum(samples)].map(withCommas)
        : [this.#view.tree.root.weight, sum(weights)].map((weight) => weightText(weight, measure));
    const all = samples ? counted(sum(samples), "sample") : whole + measureSuffix(measure);
    return part === whole ? all : `${part} of ${all}`;
  }

  #search() {
    const { functions } = this.#profile;
    const { byEntry, total } = this.#view.weights;
    const matches = (this.#matches = runSearch(functions, this.#paths, byEntry));
    const listed = (/** @type {number} */ id) => total[id] > 0 && functions[id].origin !== ORIGIN.group;
    const rows = [...functions.keys()].filter((id) => listed(id) && (!matches || matches.functions[id]));
    this.#table.show(rows.sort((a, b) => total[b] - total[a]));
    this.#choose(this.#chosen);
  }

  /** @param {number} id */
  #choose(id) {
    this.#chosen = id;
    this.#table.mark(id);
    this.#flames.highlight(this.#matches?.functions ?? null, id);
    showSource(this.#profile, this.#view.weights.byEntry, id);
    this.#showTimeline();
  }

  #showTimeline() {
    if (!this.#timeline) return;
    const { functions } = this.#profile;
    const { starts, items } = this.#paths;
    const origins = new Int8Array(this.#view.shown.length).map((_, path) => {
      if (!this.#view.shown[path]) return -1;
      return starts[path + 1] > starts[path] ? functions[items[starts[path + 1] - 1]].origin : ORIGIN.group;
    });
    const traced = containing(
      this.#paths,
      new Uint8Array(functions.length).map((_, id) => Number(id === this.#chosen)),
    );
    this.#timeline.show({ origins, matches: this.#matches?.paths, traced });
    const line = swatch("text");
    line.classList.add("line");
    byId("timeline-key").replaceChildren(...(this.#chosen < 0 ? [] : [line, functions[this.#chosen].name]));
  }

  /**
   * Such as "40.0% (5.00 s, 500 samples)".
   * @param {FlameNode} node
   * @param {"own" | "total"} field
   */
  #amount(node, field) {
    const { measure } = this.#profile;
    const { tree, weights, samples } = this.#view;
    const weight = tree[field](node, weights.byEntry);
    const details = measure.kind === "samples" ? [] : [weightText(weight, measure) + measureSuffix(measure)];
    if (samples) details.push(counted(tree[field](node, samples.byEntry), "sample"));
    return `${percent(weight, tree.root.weight)} (${details.join(", ")})`;
  }

  /** @returns {import("./flame_view.js").FlameStyle} */
  #flameStyle() {
    const { functions } = this.#profile;
    return {
      label: ({ id }) => [functions[id].name + (this.#paths.folded[id] ? " ⋯" : ""), functions[id].shortPath],
      paint: ({ id }) => [ORIGINS[functions[id].origin].color, shadeOf(functions[id].name)],
      describe: (node) => {
        const total = this.#amount(node, "total");
        if (!node.parent) return ["all", "", total];
        const heading = [functions[node.id].name, fullPlace(functions[node.id])];
        if (this.#invert.checked) return [...heading, total];
        return [...heading, `Total ${total}`, `Own ${this.#amount(node, "own")}`];
      },
    };
  }

  /** @returns {Column[]} */
  #columns() {
    const { functions, measure } = this.#profile;
    /** @type {(title: string, field: "own" | "total") => Column} */
    const weightColumn = (title, field) => ({
      title,
      kind: "number",
      key: (id) => this.#view.weights[field][id],
      cell: (id) => {
        const { weights, samples, tree } = this.#view;
        const [weight, all] = [weights[field][id], tree.root.weight];
        const cell = make("td", "bar");
        if (weight > 0) {
          cell.append(make("span", "aside", weightText(weight, measure)), " ", make("span", "share", percent(weight, all)));
        }
        cell.style.setProperty("--share", `${(100 * weight) / all}%`);
        if (samples) cell.title = counted(samples[field][id], "sample");
        return cell;
      },
    });
    return [
      weightColumn("Own", "own"),
      weightColumn("Total", "total"),
      {
        title: "Function",
        kind: "text",
        key: (id) => functions[id].name.toLowerCase(),
        cell: (id) => textCell(functions[id].name, swatch(ORIGINS[functions[id].origin].color), functions[id].name),
      },
      {
        title: "Where",
        kind: "text",
        key: (id) => shortPlace(functions[id]).toLowerCase(),
        cell: (id) => textCell(fullPlace(functions[id]), make("span", "aside", shortPlace(functions[id]))),
      },
    ];
  }
}
