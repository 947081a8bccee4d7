// The report of one profile: it keeps the panels in step with the controls.
import { byId, make } from "./dom.js";
import { FlameTree } from "./flame_tree.js";
import { FlameView } from "./flame_view.js";
import { findIdleThreads } from "./idle.js";
import { ORIGIN, fullPlace, functionPaths, shortPlace, weigh } from "./profile.js";
import { runSearch } from "./search.js";
import { showSource } from "./source_view.js";
import { TableView, textCell } from "./table_view.js";
import { ORIGINS, showLegend, swatch } from "./theme.js";
import { ThreadPicker } from "./thread_picker.js";
import { TimelineView } from "./timeline_view.js";
import { holding, ownAndTotal, sum } from "./totals.js";
import { counted, duration, percent, shortPath, withCommas } from "./wording.js";
/** @import { FlameNode } from "./flame_tree.js" */
/** @import { Profile } from "./profile.js" */
/** @import { Column } from "./table_view.js" */

/**
 * A strength of colour that depends only on the name, so that neighbours differ and each keeps its look.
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
  #threads;
  #timeline;
  #table;
  #flames;
  #paths;
  #view;
  /** @type {ReturnType<typeof runSearch>} */
  #matches = null;
  #chosen = -1;

  /**
   * @param {Profile} profile
   * @param {boolean} mayIdle Whether threads were sampled while they waited.
   */
  constructor(profile, mayIdle) {
    this.#profile = profile;
    const refresh = () => this.#refresh(true);
    const idle = mayIdle ? findIdleThreads(profile) : profile.threads.map(() => false);
    this.#threads = new ThreadPicker(profile.threads, idle, refresh);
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

  #compute() {
    const profile = this.#profile;
    const includes = this.#threads.filter();
    const weights = weigh(profile, includes, this.#timeline?.range);
    const tree = new FlameTree(this.#paths, weights, profile.functions.length, this.#invert.checked);
    return { includes, weights, tree, ...ownAndTotal(this.#paths, weights, profile.functions.length) };
  }

  /** @param {boolean} keepZoom */
  #refresh(keepZoom) {
    this.#view = this.#compute();
    this.#flames.show(this.#view.tree, keepZoom);
    this.#showView();
  }

  #showView() {
    const { weights, own, total } = this.#view;
    const all = this.#profile.counts.reduce((a, b) => a + b, 0);
    const shown = sum(weights);
    byId("shown").textContent = (shown === all ? "" : `${withCommas(shown)} of `) + counted(all, "sample");
    if (!(total[this.#chosen] > 0)) {
      const { functions } = this.#profile;
      const time = (/** @type {number} */ id) => (id >= 0 && functions[id].origin < ORIGIN.marker ? own[id] : 0);
      this.#chosen = own.reduce((best, _, id) => (time(id) > time(best) ? id : best), -1);
    }
    this.#search();
  }

  #search() {
    const { functions } = this.#profile;
    const { weights, total } = this.#view;
    const matches = (this.#matches = runSearch(functions, this.#paths, weights));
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
    showSource(this.#profile, this.#view.weights, id);
    this.#showTimeline();
  }

  #showTimeline() {
    if (!this.#timeline) return;
    const { functions, threadOf } = this.#profile;
    const { starts, items } = this.#paths;
    const origins = new Int8Array(threadOf.length).map((_, path) => {
      if (!this.#view.includes(threadOf[path])) return -1;
      return starts[path + 1] > starts[path] ? functions[items[starts[path + 1] - 1]].origin : ORIGIN.group;
    });
    const traced = holding(
      this.#paths,
      new Uint8Array(functions.length).map((_, id) => Number(id === this.#chosen)),
    );
    this.#timeline.show({ origins, matches: this.#matches?.paths, traced });
    const line = swatch("text");
    line.classList.add("line");
    byId("timeline-key").replaceChildren(...(this.#chosen < 0 ? [] : [line, functions[this.#chosen].name]));
  }

  /** @param {number} samples */
  #amount(samples) {
    const { sampleSeconds } = this.#profile;
    const time = sampleSeconds > 0 ? `${duration(samples * sampleSeconds)}, ` : "";
    return `${percent(samples, this.#view.tree.root.weight)} (${time}${counted(samples, "sample")})`;
  }

  /** @returns {import("./flame_view.js").FlameStyle} */
  #flameStyle() {
    const { functions } = this.#profile;
    /** @param {FlameNode} node */
    const own = (node) => this.#view.tree.childrenOf(node).reduce((rest, child) => rest - child.weight, node.weight);
    return {
      label: ({ id }) => [functions[id].name + (this.#paths.folded[id] ? " ⋯" : ""), shortPath(functions[id].file)],
      paint: ({ id }) => [ORIGINS[functions[id].origin].color, shadeOf(functions[id].name)],
      describe: (node) => {
        if (!node.parent) return ["all", "", node.weight > 0 ? this.#amount(node.weight) : "No samples"];
        const heading = [functions[node.id].name, fullPlace(functions[node.id])];
        if (this.#invert.checked) return [...heading, this.#amount(node.weight)];
        // A range's weights are fractions, whose sums may leave a rounding error.
        const rest = Math.max(0, Number(own(node).toFixed(6)));
        return [...heading, `Total ${this.#amount(node.weight)}`, `Own ${this.#amount(rest)}`];
      },
    };
  }

  /** @returns {Column[]} */
  #columns() {
    const { functions, sampleSeconds } = this.#profile;
    /** @type {(title: string, field: "own" | "total") => Column} */
    const time = (title, field) => ({
      title,
      kind: "number",
      key: (id) => this.#view[field][id],
      cell: (id) => {
        const [samples, all] = [this.#view[field][id], this.#view.tree.root.weight];
        const amount = sampleSeconds > 0 ? duration(samples * sampleSeconds) : withCommas(samples);
        const cell = make("td", "bar");
        if (samples > 0) cell.append(make("span", "aside", amount), " ", make("span", "share", percent(samples, all)));
        cell.style.setProperty("--share", `${(100 * samples) / all}%`);
        cell.title = counted(samples, "sample");
        return cell;
      },
    });
    return [
      time("Own", "own"),
      time("Total", "total"),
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
