// Opens the reports of html_fixture.cpp, or of a real recording, and reads and drives them.
// PYSTACK_BUILD names the build folder.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { pathToFileURL } from "node:url";

import { launchBrowser } from "./browser.mjs";

/** @typedef {import("playwright-core").Page} Page */

export const ROW_HEIGHT = 20;
export const HOSTILE = `</script><script>window.injected = 1</script><!--"';\\x0a\\x1b[31m\\udcff🔥`;

export const folder = mkdtempSync(join(tmpdir(), "report-"));
/** @type {import("playwright-core").Browser | undefined} */
let browser;
/** @type {Page} One for all the tests, since a new one takes longer than most of them. */
export let page;
/** @type {string[]} */
export const problems = [];

before(async () => {
  browser = await launchBrowser();
  page = await browser.newPage({ offline: true });
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("console", (message) => problems.push(message.text()));
  page.on("request", (request) => request.isNavigationRequest() || problems.push(request.url()));
});

after(async () => {
  await browser?.close();
  rmSync(folder, { recursive: true });
});

/**
 * @param {string} program
 * @param {string[]} options
 */
export function run(program, ...options) {
  assert.ok(process.env.PYSTACK_BUILD, "PYSTACK_BUILD must name the build folder");
  return execFileSync(join(process.env.PYSTACK_BUILD, program), options, { maxBuffer: Infinity, stdio: "pipe" });
}

/** Waits until the panels have followed a change of their size or scroll position, which takes them two frames. */
const redrawn = () =>
  page.evaluate(async () => {
    for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
  });

/**
 * @param {number} width
 * @param {number} height
 */
export async function resize(width, height) {
  await page.setViewportSize({ width, height });
  await redrawn();
}

/**
 * Loads the page anew, as from a pasted link.
 * @param {string} url
 */
export async function open(url) {
  await page.goto("about:blank");
  await page.goto(url);
  await page.waitForFunction(() => document.querySelector("body:not([aria-busy])"));
  await redrawn();
}

/**
 * A test of one report. It also fails if the page reports an error or asks for anything but its own file.
 * @param {string} title
 * @param {string | (() => string | Buffer)} report The name of a fixture, or what makes the file's content.
 * @param {(file: string) => Promise<void>} check
 */
export function reportTest(title, report, check) {
  test(title, async () => {
    const file = join(folder, `${title.replace(/\W+/g, "-")}.html`);
    writeFileSync(file, typeof report === "string" ? run("html_fixture", report) : report());
    problems.length = 0;
    await page.setViewportSize({ width: 1200, height: 1000 });
    await page.emulateMedia({ colorScheme: "light" });
    await open(pathToFileURL(file).href);
    await check(file);
    assert.deepEqual(problems, []);
  });
}

/** @param {string} id */
export const text = async (id) => (await page.textContent(`#${id}`)) ?? "";

/** @param {string[]} keys */
export async function press(...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

/** @param {string} id */
export const cells = (id) =>
  page.$$eval(`#${id} tbody tr`, (rows) => rows.map((row) => [...row.children].map((cell) => cell.textContent)));

/** Each function's own and total share. */
export async function shares() {
  const share = (/** @type {string} */ cell) => cell.split(" ").at(-1);
  return Object.fromEntries((await cells("functions")).map((row) => [row.at(-2), [share(row[0]), share(row[1])]]));
}

/** @param {string} menu A selector. */
export const options = (menu) => page.locator(`${menu} option`).allTextContents();

/**
 * Selects a range of a run of 10 seconds with the keys, which move in exact steps of half a second.
 * @param {number} from
 * @param {number} to
 */
export async function selectRange(from, to) {
  if (await page.isVisible("#clear-range")) await page.click("#clear-range");
  await page.focus("#timeline");
  await press(...Array(1 + 2 * from).fill("ArrowRight"), ...Array(2 * (to - from) - 1).fill("Shift+ArrowRight"));
}

/**
 * A point of the window in the flame graph.
 * @param {number} across From 0 to 1.
 * @param {number} depth
 * @returns {Promise<[number, number]>}
 */
export async function point(across, depth) {
  const box = await page.locator("#flame-canvas").boundingBox();
  assert.ok(box);
  return [box.x + across * box.width, box.y + (depth + 0.5) * ROW_HEIGHT];
}

/**
 * The lines of the tooltip at such a point.
 * @param {number} across
 * @param {number} depth
 */
export async function frameAt(across, depth) {
  await page.mouse.move(...(await point(across, depth)));
  return page.locator("#tooltip:visible div").allTextContents();
}

/**
 * The red, green and blue that are drawn there, above the label.
 * @param {number} across
 * @param {number} depth
 * @param {string} id
 */
export function colorAt(across, depth, id = "flame-canvas") {
  return page.locator(`#${id}`).evaluate(
    (canvas, [x, y]) => {
      const context = /** @type {HTMLCanvasElement} */ (canvas).getContext("2d");
      const copy = new OffscreenCanvas(1, 1).getContext("2d");
      if (context) copy?.drawImage(context.canvas, -Math.round(x * canvas.clientWidth), -y);
      return [...(copy?.getImageData(0, 0, 1, 1).data ?? [])].slice(0, 3);
    },
    [across, depth * ROW_HEIGHT + 2],
  );
}

/**
 * Clicks the row of a table that has this name.
 * @param {string} name
 */
export const choose = (name, table = "functions") => page.click(`#${table} .name[title=${JSON.stringify(name)}]`);

/**
 * Whether an element is in the window, and not scrolled out of its panel or covered.
 * @param {string} selector
 */
export async function isOnScreen(selector) {
  await redrawn();
  return page.$eval(selector, (element) => {
    const { left, top, height } = element.getBoundingClientRect();
    return element.contains(document.elementFromPoint(left + 4, top + height / 2));
  });
}

/**
 * Records a program with the system's Python.
 * @param {string} name Of its file.
 * @param {string[]} lines
 * @param {string[]} flags
 */
export function record(name, lines, ...flags) {
  writeFileSync(join(folder, name), lines.join("\n"));
  return run("pystack-sample", ...flags, "-f", "html", "-o", "-", "--", "/usr/bin/python3", join(folder, name));
}
