// Reads what formats/html/page.cpp has put into the file, and starts the report or the comparison.
import { DiffPage } from "./diff_page.js";
import { byId, make } from "./dom.js";
import { setUpKeys } from "./keys.js";
import { readPprof } from "./pprof.js";
import { ReportPage } from "./report_page.js";
import { setUpTheme } from "./theme.js";
import { visible } from "./wording.js";

/**
 * The JSON in the element `about`. See `HtmlPage` in formats/html/page.h.
 * @typedef {object} About
 * @property {string} subject
 * @property {string[]} facts
 * @property {string[]} losses
 * @property {import("./profile.js").FunctionFacts} functions
 * @property {string[]} [causes] Only in a report.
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
function showHeader({ subject, facts, causes = [], losses }) {
  document.title = `${visible(subject)} · pystack-sample`;
  byId("subject").textContent = byId("subject").title = visible(subject);
  byId("facts").textContent = facts.map(visible).join("\n");
  byId("causes").textContent = causes.join("\n");
  byId("losses").append(...losses.map((loss) => make("li", "", visible(loss))));
}

async function start() {
  setUpTheme();
  setUpKeys();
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
  if (comparison) {
    comparison.rows = comparison.rows.map((row) => ({ ...row, name: visible(row.name), file: visible(row.file) }));
    new DiffPage(profile, comparison);
  } else {
    new ReportPage(profile, Boolean(about.showsIdle));
  }
}

start()
  .catch((error) => {
    byId("failure").textContent =
      `This report cannot be shown. The file may be damaged, or the browser too old: ${error}`;
    byId("failure").hidden = false;
  })
  .finally(() => document.body.removeAttribute("aria-busy"));
