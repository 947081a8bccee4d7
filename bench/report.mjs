// Measures two large HTML reports in a headless browser, for docs/reference/performance.md: one of 100,000 distinct
// stacks, and one of 200 threads over ten minutes.
// usage: node bench/report.mjs [REPORT.html...]      Without a file, it needs the build folder that tools/test leaves.
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

import { launchBrowser } from "../tests/browser/browser.mjs";

const RUNS = 5;

const folder = mkdtempSync(join(tmpdir(), "report-"));

/** @param {string} name */
function writeFixture(name) {
  const fixture = fileURLToPath(new URL("../build/html_fixture", import.meta.url));
  writeFileSync(join(folder, `${name}.html`), execFileSync(fixture, [name], { maxBuffer: Infinity }));
  return join(folder, `${name}.html`);
}

/**
 * Each action once, in a new page.
 * @param {string} file
 * @param {(name: string, milliseconds: number) => void} note
 */
async function measure(file, note) {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 }, offline: true });
  /** @type {(name: string, action: () => Promise<unknown>) => Promise<void>} Until the next frame has been drawn. */
  const time = async (name, action) => {
    const start = performance.now();
    await action();
    await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))));
    note(name, performance.now() - start);
  };
  /** @type {(name: string, selector: string, x: number, y: number) => Promise<void>} */
  const click = async (name, selector, x, y) => {
    const box = await page.locator(selector).boundingBox();
    if (!box) return;
    await page.mouse.move(box.x + x, box.y + y);
    await time(name, () => page.mouse.down().then(() => page.mouse.up()));
  };
  await time("Open", async () => {
    await page.goto(pathToFileURL(file).href);
    await page.waitForFunction(() => document.querySelector("body:not([aria-busy]) #functions td"));
  });
  await click("Click a row", "#functions", 400, 80);
  await click("Click a frame", "#flames", 20, 10);
  await click("Show callers", "#calls-tab", 10, 10);
  await click("Click a lane", "#timeline", 50, 78);
  await time("Undo that", () => page.keyboard.press("Escape"));
  await click("All lanes", "#all-lanes", 10, 10);
  if (await page.isVisible("[data-tall=lanes]")) await page.keyboard.press("Escape");
  /** @type {(name: string, selector: string, action: () => Promise<unknown>) => Promise<void>} Then undoes it. */
  const type = async (name, selector, action) => {
    await page.focus(selector);
    await time(name, action);
    await page.keyboard.press("Escape");
  };
  await type("Choose a range", "#timeline", () => page.keyboard.press("ArrowRight"));
  await type("Invert", "#flames", () => page.keyboard.press("i"));
  await type("Fold", "#flames", () => page.keyboard.press("f"));
  await type("Search", "#search", () => page.keyboard.insertText("_12"));
  await type("Group", "#group", () => page.keyboard.press("ArrowDown"));
  await page.close();
}

const files = process.argv.length > 2 ? process.argv.slice(2) : ["wide", "crowd"].map(writeFixture);
const browser = await launchBrowser();
for (const file of files) {
  /** @type {Record<string, number[]>} */
  const times = {};
  for (let run = 0; run < RUNS; ++run) await measure(file, (name, time) => (times[name] ??= []).push(time));
  console.log(`${basename(file)}: ${(statSync(file).size / 1e6).toFixed(2)} MB`);
  for (const [name, runs] of Object.entries(times)) {
    runs.sort((a, b) => a - b);
    console.log(`  ${name}: median ${Math.round(runs[RUNS >> 1])} ms, at most ${Math.round(runs[RUNS - 1])} ms`);
  }
}
await browser.close();
rmSync(folder, { recursive: true });
