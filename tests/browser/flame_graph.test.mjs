// Drives the graphs of svg_fixture.cpp in a browser. PYSTACK_SVG_FIXTURE names the built program.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { pathToFileURL } from "node:url";

import { launchBrowser } from "./browser.mjs";

/** @typedef {import("playwright-core").Page} Page */

/** @type {import("playwright-core").Browser | undefined} */
let browser;
const folder = mkdtempSync(join(tmpdir(), "flame-graph-"));

before(async () => {
  browser = await launchBrowser();
});

after(async () => {
  await browser?.close();
  rmSync(folder, { recursive: true });
});

/**
 * A test of one fixture. It also fails if the page reports an error or asks for anything but its own file.
 * @param {string} title
 * @param {{ fixture?: string, hasScript?: boolean }} options
 * @param {(page: Page) => Promise<void>} check
 */
function graphTest(title, { fixture = "known", hasScript = true }, check) {
  test(title, async (context) => {
    const program = process.env.PYSTACK_SVG_FIXTURE;
    assert.ok(program, "PYSTACK_SVG_FIXTURE must name the svg_fixture program");
    assert.ok(browser);
    const file = join(folder, `${fixture}.svg`);
    const graph = execFileSync(program, [fixture], { maxBuffer: Infinity, encoding: "utf8" });
    writeFileSync(file, hasScript ? graph : graph.replace(/<script>[^<]*<\/script>/, ""));
    const url = pathToFileURL(file).href;

    const page = await browser.newPage({ viewport: { width: 1000, height: 600 }, offline: true });
    context.after(() => page.close());
    /** @type {string[]} */
    const problems = [];
    page.on("pageerror", (error) => problems.push(error.message));
    page.on("console", (message) => problems.push(message.text()));
    page.on("request", (request) => request.url() === url || problems.push(request.url()));
    await page.goto(url);
    assert.equal(await page.locator("parsererror").count(), 0);
    await check(page);
    assert.deepEqual(problems, []);
  });
}

/**
 * The first frame of a function.
 * @param {Page} page
 * @param {string} name
 */
function frame(page, name) {
  return page.locator(`xpath=(//*[@id="frames"]/*[starts-with(*[1], "${name} (")])[1]`);
}

/**
 * The left edge and the width of a frame as drawn, in whole percent of the window less its margins.
 * @param {Page} page
 * @param {string} name
 */
async function extent(page, name) {
  const box = await frame(page, name).locator("rect").boundingBox();
  const width = await page.evaluate(() => document.documentElement.getBoundingClientRect().width);
  assert.ok(box && width, `${name} is not drawn`);
  return [Math.abs(box.x - 0.01 * width), box.width].map((pixels) => Math.round((100 * pixels) / (0.98 * width)));
}

/**
 * @param {Page} page
 * @param {string} name
 */
function click(page, name) {
  return frame(page, name).locator("rect").click();
}

/**
 * @param {Page} page
 * @param {string} query
 */
async function search(page, query) {
  await page.locator("#search").click();
  await page.keyboard.insertText(query);
  return page.locator("#matched").textContent();
}

graphTest("a click zooms in, and keeps the ancestors", {}, async (page) => {
  assert.deepEqual(await extent(page, "render"), [40, 25]);
  await click(page, "render");
  assert.deepEqual(await extent(page, "render"), [0, 100]);
  assert.deepEqual(await extent(page, "main"), [0, 100]);
  assert.equal(await frame(page, "parse").isVisible(), false);
  assert.equal(await page.locator("#frames > .ancestor").count(), 2);

  await click(page, "main");
  assert.deepEqual(await extent(page, "render"), [62, 38]);
  assert.equal(await frame(page, "names").isVisible(), false);
});

graphTest("a frame gets its label once it has room", {}, async (page) => {
  assert.equal(await frame(page, "tiny").locator("text").count(), 0);
  await click(page, "tiny");
  assert.equal(await frame(page, "tiny").locator("text").textContent(), "tiny (app.py:1)");
});

graphTest("the button and Escape reset the zoom and the search", {}, async (page) => {
  for (const reset of [() => page.locator("#reset").click(), () => page.keyboard.press("Escape")]) {
    await search(page, "walk");
    await click(page, "render");
    await reset();
    assert.deepEqual(await extent(page, "parse"), [0, 40]);
    assert.deepEqual(await extent(page, "render"), [40, 25]);
    assert.equal(await page.locator(".match, .ancestor, .outside").count(), 0);
    assert.equal(await page.locator("#reset").isDisabled(), true);
  }
});

graphTest("a search counts nested matches once", {}, async (page) => {
  assert.equal(await search(page, "walk"), "Matched 400 samples (40.00%)");
  assert.equal(await page.locator(".match").count(), 3);
  assert.equal(await search(page, "parse|walk"), "Matched 500 samples (50.00%)");
  assert.equal(await search(page, "all"), "No match");
});

graphTest("the search is that of the report, and Enter goes to the match", {}, async (page) => {
  for (const query of ["render (app.py:1)", "RENDER ", "app.render", "rend", "r*r"]) {
    assert.equal(await search(page, query), "Matched 250 samples (25.00%)", query);
  }
  assert.equal(await search(page, "render (app.py:2)"), "No match");
  await search(page, "tiny");
  await page.keyboard.press("Enter");
  assert.deepEqual(await extent(page, "tiny"), [0, 100]);
});

graphTest("keys open the search, and Escape closes it without losing the zoom", {}, async (page) => {
  await click(page, "render");
  for (const key of ["/", "Control+f"]) {
    await page.keyboard.press(key);
    await page.keyboard.type("</script");
    assert.equal(await page.evaluate(() => document.querySelector("input")?.value), "</script");
    assert.equal(await page.locator("#matched").textContent(), "Matched 50 samples (5.00%)");
    await page.keyboard.press("Escape");
    assert.equal(await page.locator("#query").isVisible(), false);
    assert.deepEqual(await extent(page, "render"), [0, 100]);
  }
});

graphTest("hovering shows the details", {}, async (page) => {
  await frame(page, "parse").locator("rect").hover();
  assert.equal(await page.locator("#details").textContent(), "400 samples (40.00%) in parse (app.py:1)");
});

graphTest("the graph follows the width of the window", {}, async (page) => {
  await click(page, "main");
  for (const width of [4000, 700]) {
    await page.setViewportSize({ width, height: 600 });
    await frame(page, "tiny")
      .locator("text")
      .waitFor({ state: width > 1000 ? "attached" : "detached" });
    assert.deepEqual(await extent(page, "main"), [0, 100]);
    assert.deepEqual(await extent(page, "render"), [62, 38]);
  }
});

graphTest("hostile names stay text", {}, async (page) => {
  const names = [
    `"' onload="window.injected = 1`,
    "&amp; &",
    "<script>window.injected = 1</script>",
    "]]><!--",
    "astral \u{1F525}",
    "lone \\ud800 \\udcff",
    "two\\x0alines\\x1b[31m",
  ].map((name) => `${name} (app.py:1)`);
  const frames = page.locator('#frames > [data-samples="50"]');
  assert.deepEqual(await frames.locator("text").allTextContents(), names);

  // Zooming away and back makes the script write the labels anew.
  await click(page, "main");
  await page.keyboard.press("Escape");
  assert.deepEqual(await frames.locator("text").allTextContents(), names);
  for (const [index, name] of names.entries()) {
    await frames.nth(index).locator("rect").hover();
    assert.equal(await page.locator("#details").textContent(), `50 samples (5.00%) in ${name}`);
  }
  assert.equal(await page.title(), "python </title><script>window.injected = 1</script>");
  assert.equal(await page.locator("script").count(), 1);
  assert.equal(await page.evaluate(() => "injected" in window), false);
});

graphTest("without JavaScript, frames are in place and labelled", { hasScript: false }, async (page) => {
  assert.deepEqual(await extent(page, "render"), [40, 25]);
  assert.equal(await frame(page, "render").locator("text").textContent(), "render (app.py:1)");
  assert.equal(await frame(page, "render").locator("title").textContent(), "render (app.py:1)\n250 samples (25.00%)");
  assert.equal(await page.locator("button").count(), 0);
});

graphTest("a stack of 20,000 frames can be searched and zoomed", { fixture: "deep" }, async (page) => {
  assert.equal(await search(page, "recurse"), "Matched 2 samples (100.00%)");
  assert.deepEqual(await extent(page, "bottom"), [0, 50]);
  await click(page, "bottom");
  assert.deepEqual(await extent(page, "bottom"), [0, 100]);
  // The controls have followed the scroll.
  await page.waitForFunction(() => {
    const controls = document.getElementById("controls");
    return window.scrollY > 300_000 && controls !== null && Math.abs(controls.getBoundingClientRect().top) < 1;
  });
});

graphTest("a graph that leaves frames out says so", { fixture: "wide" }, async (page) => {
  assert.match((await page.locator(".warning").textContent()) ?? "", /^Frames left out.* 4 samples .*: 80,000$/);
  assert.equal(await search(page, "leaf"), "Matched at least 100,000 samples (33.33%)");
  await click(page, "group7");
  assert.deepEqual(await extent(page, "group7"), [0, 100]);
});

graphTest("an empty profile says that it has no samples", { fixture: "empty" }, async (page) => {
  assert.equal(await page.locator("#empty").textContent(), "There are no samples in this profile.");
});
