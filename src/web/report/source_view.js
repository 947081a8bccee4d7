// The lines of a function's file, each with its share of the weight.
import { byId, clamp, make } from "./dom.js";
import { ORIGIN } from "./profile.js";
import { ownAndTotal, sum } from "./totals.js";
import { percent, visible } from "./wording.js";
/** @import { Profile } from "./profile.js" */

// Of a longer excerpt, only this many lines around the function's hottest line are shown.
const MOST_LINES = 1500;

/**
 * The own and total weight of each line of a file that has any.
 * @param {Profile} profile
 * @param {Float64Array} weights
 * @param {string} file
 */
function heatOfLines({ functions, frameFunction, frameLine, stacks }, weights, file) {
  /** @type {Map<number, number>} */
  const keys = new Map();
  const keyOfFrame = frameLine.map((line, frame) => {
    if (line <= 0 || functions[frameFunction[frame]].file !== file) return -1;
    const key = keys.get(line) ?? keys.size;
    keys.set(line, key);
    return key;
  });
  const { own, total } = ownAndTotal(stacks, weights, keys.size, keyOfFrame);
  const sampled = [...keys].filter(([, key]) => total[key] > 0);
  return new Map(sampled.map(([line, key]) => [line, { own: own[key], total: total[key] }]));
}

/**
 * @param {Profile} profile
 * @param {number} id
 * @param {boolean} hasLines
 */
function whyNoText({ functions, sources }, id, hasLines) {
  if (id < 0) return "Choose a function in the graph or the table.";
  const { file, origin } = functions[id];
  if (origin >= ORIGIN.marker) return "This is not a function, so it has no source.";
  if (!hasLines) return "No lines were sampled in this function.";
  const text = sources.get(file);
  if (text?.size) return "";
  return text
    ? "This file has changed, so its text is left out. To add that of the version that ran: pystack-sample report --source DIR"
    : "This file's text is not in the report. To add it: pystack-sample report --source DIR";
}

/**
 * @param {Profile} profile
 * @param {Float64Array} weights By entry.
 * @param {number} id The function, or -1.
 */
export function showSource(profile, weights, id) {
  const { name, file, shortPath } = profile.functions[id] ?? { name: "", file: "", shortPath: "" };
  const heat = heatOfLines(profile, weights, file);
  const totalAt = (/** @type {number} */ line) => heat.get(line)?.total ?? 0;
  const ownLines = new Set(
    profile.frameLine.filter((line, frame) => profile.frameFunction[frame] === id && heat.has(line)),
  );
  const table = byId("source", HTMLTableElement);
  const body = table.tBodies[0];
  byId("source-name").textContent = name + (file && ` in ${shortPath}`);
  byId("source-name").title = file;
  byId("source-note").textContent = whyNoText(profile, id, ownLines.size > 0);
  table.hidden = ownLines.size === 0;
  body.replaceChildren();
  if (table.hidden) return;

  const text = profile.sources.get(file);
  const hottest = [...ownLines].reduce((a, b) => (totalAt(b) > totalAt(a) ? b : a));
  const mostTotal = [...heat.values()].reduce((most, { total }) => Math.max(most, total), 0);
  // The lower bound keeps a file that mostly calls other files pale, though some line of it has the most own weight.
  const mostOwn = [...heat.values()].reduce((most, { own }) => Math.max(most, own), mostTotal / 4);
  const all = sum(weights);
  const lines = [...new Set([...heat.keys(), ...(text?.keys() ?? [])])].sort((a, b) => a - b);
  const first = clamp(lines.indexOf(hottest) - MOST_LINES / 2, 0, lines.length - MOST_LINES);
  const gap = () => make("tr", "aside", make("td", ""), make("td", ""), make("td", "", "⋯"), make("td", ""));
  let previous = 0;
  for (const line of lines.slice(first, first + MOST_LINES)) {
    if (text?.size && line > previous + 1) body.append(gap());
    previous = line;
    const { own, total } = heat.get(line) ?? { own: 0, total: 0 };
    const row = make(
      "tr",
      ownLines.has(line) ? "chosen" : "",
      ...[own, total].map((weight) => make("td", "", weight > 0 ? percent(weight, all) : "")),
      make("td", total > 0 ? "" : "aside", String(line)),
      make("td", "", (text?.get(line) ?? "").split("\t").map(visible).join("\t")),
    );
    // Time in the line itself colours it more strongly than time in its callees.
    const warmth = 0.05 + (0.2 * total) / mostTotal + (0.35 * own) / mostOwn;
    if (total > 0) row.style.setProperty("--warmth", warmth.toFixed(3));
    if (line === hottest) row.id = "hottest";
    body.append(row);
  }
  if (first + MOST_LINES < lines.length) body.append(gap());
  const scroller = byId("source-scroller");
  scroller.scrollTo(0, byId("hottest").offsetTop - scroller.clientHeight / 2);
}
