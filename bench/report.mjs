// Measures the HTML report of 100,000 distinct stacks in headless Chromium, for docs/reference/performance.md.
// usage: node bench/report.mjs [REPORT.html]      Without a file, it needs the build folder that tools/test leaves.
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

import { launchBrowser } from "../tests/browser/browser.mjs";

const RUNS = 5;

const folder = mkdtempSync(join(tmpdir(), "report-"));
const file = process.argv[2] ?? join(folder, "wide.html");
if (!process.argv[2]) {
  const fixture = fileURLToPath(new URL("../build/html_fixture", import.meta.url));
  writeFileSync(file, execFileSync(fixture, ["wide"], { maxBuffer: Infinity }));
}

const browser = await launchBrowser();
/** @type {Record<string, number[]>} */
const times = {};
for (let run = 0; run < RUNS; ++run) {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 }, offline: true });
  /** @type {(name: string, action: () => Promise<unknown>) => Promise<void>} Until the next frame has been drawn. */
  const measure = async (name, action) => {
    const start = performance.now();
    await action();
    await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))));
    (times[name] ??= []).push(performance.now() - start);
  };
  await measure("Open", async () => {
    await page.goto(pathToFileURL(file).href);
    await page.waitForFunction(() => document.querySelector("body:not([aria-busy]) #functions td"));
  });
  await measure("Invert", () => page.keyboard.press("i"));
  await page.keyboard.press("/");
  await measure("Search", () => page.keyboard.insertText("_12"));
  await page.close();
}
await browser.close();

console.log(`Size: ${(statSync(file).size / 1e6).toFixed(2)} MB`);
for (const [name, runs] of Object.entries(times)) {
  runs.sort((a, b) => a - b);
  console.log(`${name}: median ${Math.round(runs[RUNS >> 1])} ms, at most ${Math.round(runs[RUNS - 1])} ms`);
}
rmSync(folder, { recursive: true });
