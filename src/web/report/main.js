// Reads what formats/html/page.cpp has put into the file, and starts the report or the comparison.
import { Controls } from "./controls.js";
import { DiffPage } from "./diff_page.js";
import { byId, make } from "./dom.js";
import { FlameView } from "./flame_view.js";
import { callsPanel, functionsPanel } from "./function_tables.js";
import { readPprof } from "./pprof.js";
import { ReportPage } from "./report_page.js";
import { sceneMaker } from "./scene.js";
import { SourceView } from "./source_view.js";
import { setUpTheme } from "./theme.js";
import { PLAIN_VIEW, ViewStore } from "./view.js";
import { counted, visible } from "./wording.js";

/**
 * The JSON in the element `about`. See `HtmlPage` in formats/html/page.h.
 * @typedef {object} About
 * @property {string} subject
 * @property {string[]} facts
 * @property {string[]} losses
 * @property {import("./profile.js").FunctionFacts} functions
 * @property {string[]} causes
 * @property {boolean} [showsIdle] Only in a report.
 * @property {import("./diff_page.js").Comparison} [comparison] Only in a comparison.
 */

/** @param {string} base64 Of gzipped bytes. */
async function unpack(base64) {
  const text = atob(base64);
  const packed = new Uint8Array(text.length);
  for (let at = 0; at < text.length; ++at) packed[at] = text.charCodeAt(at);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/** @param {About} about */
function showHeader({ subject, facts, causes, losses }) {
  // The interpreter's folder would push the script out of view.
  const title = visible(subject).replace(/^\/\S*\/(?=\S)/, "");
  document.title = `${title} · pystack-sample`;
  Object.assign(byId("subject"), { textContent: title, title: visible(subject) });
  byId("facts").textContent = facts.map(visible).join(" ");
  byId("causes").textContent = causes.join("\n");
  const [first, ...others] = losses.map(visible);
  const [summary, list] = byId("losses").children;
  byId("losses").hidden = !first;
  summary.textContent = others.length > 0 ? `${first} (and ${counted(others.length, "more note")})` : first;
  list.append(...others.map((loss) => make("li", "", loss)));
}

/**
 * Shows each view in every panel. Those that take their room first come first.
 * @param {import("./scene.js").Page} page
 */
function run(page) {
  const sceneOf = sceneMaker(page);
  const show = () => {
    const scene = sceneOf(store.view);
    for (const panel of panels) panel.show(scene);
  };
  const store = new ViewStore({ ...PLAIN_VIEW, ...page.firstView }, show);
  const flames = new FlameView(page, store, sceneOf(store.view));
  const panels = [
    new Controls(page, store, flames),
    ...page.makePanels(store),
    flames,
    functionsPanel(page, store),
    callsPanel(page, store),
    new SourceView(page),
  ];
  show();
}

async function start() {
  setUpTheme();
  /** @type {About} */
  const about = JSON.parse(byId("about").textContent);
  const { comparison } = about;
  document.documentElement.classList.toggle("diff", Boolean(comparison));
  showHeader(about);
  const profile = readPprof(await unpack(byId(comparison ? "comparison" : "profile").textContent), about.functions);
  if (profile.weights.length === 0) {
    Object.assign(byId("failure"), { hidden: false, textContent: "There are no samples in this profile." });
    return;
  }
  byId("report").hidden = false;
  run(comparison ? new DiffPage(profile, comparison) : new ReportPage(profile, Boolean(about.showsIdle)));
}

start()
  .catch((error) => {
    byId("failure").textContent =
      `This report cannot be shown. The file may be damaged, or the browser too old: ${error}`;
    byId("failure").hidden = false;
  })
  .finally(() => document.body.removeAttribute("aria-busy"));
