// The page that `diff` writes.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";

import {
  HOSTILE,
  ROW_HEIGHT,
  cells,
  choose,
  colorAt,
  folder,
  frameAt,
  page,
  press,
  reportTest,
  resize,
  run,
  text,
} from "./pages.mjs";

/**
 * The page for collapsed files.
 * @param {string[]} before The text of each run.
 * @param {string[]} after
 * @param {string[]} flags
 */
function compare(before, after, ...flags) {
  const files = Object.entries({ before, after }).flatMap(([side, runs]) => [
    `--${side}`,
    ...runs.map((stacks, number) => {
      writeFileSync(join(folder, `${side}-${number}`), stacks);
      return join(folder, `${side}-${number}`);
    }),
  ]);
  return run("pystack-sample", "diff", ...files, ...flags, "-f", "html", "-o", "-");
}

reportTest("a comparison opens on its cause, under any number of wrappers", "diff", async () => {
  assert.equal(await text("verdict"), "regressed");
  assert.equal(await text("subject"), HOSTILE);
  assert.match(
    await text("causes"),
    /^parse \(\/srv\/app\.py\) went from 30\.0% to 50\.0% .* at \/srv\/app\.py:17 \(\+20\.0\): split\(\)$/,
  );
  assert.deepEqual((await cells("functions"))[0], [
    "+20.0",
    "± 1.3",
    "+20.0",
    "30.0%",
    "50.0%",
    "causeparse",
    "app.py:15",
  ]);
  assert.equal(await page.textContent("#functions [aria-current] .name"), "parse");
  const scrolled = await page.$eval("#flames", (flames) => flames.scrollTop);
  assert.deepEqual(await frameAt(0.25, 27 - scrolled / ROW_HEIGHT), [
    "parse",
    "/srv/app.py:15",
    "30.0% before, 50.0% after: +20.0",
  ]);
  assert.equal(await page.evaluate("window.injected"), undefined);
});

reportTest("its source has the change of each line, though the function has moved", "diff", async () => {
  assert.deepEqual(
    (await cells("source")).filter((row) => Number(row[3]) >= 15 && Number(row[3]) <= 17),
    [
      ["", "", "", "15", "def parse():"],
      ["0.0", "10.0%", "10.0%", "16", "    read()"],
      ["+20.0", "20.0%", "40.0%", "17", "    split()"],
    ],
  );
  assert.equal(await page.textContent("#hottest td:last-child"), "    split()");
  await page.click("#calls-tab");
  assert.deepEqual(
    (await cells("callers")).map((row) => [row[0], row[3]]),
    [["+20.0", "wrap_24"]],
  );
});

reportTest("what grew is red, and what shrank is blue", "diff", async () => {
  await page.focus("#flames");
  await press("Home");
  const [grew, shrank, same] = [await colorAt(0.4, 2), await colorAt(0.8, 2), await colorAt(0.9, 1)];
  assert.ok(grew[0] > grew[2] + 100 && shrank[2] > shrank[0] + 100 && Math.abs(same[0] - same[2]) < 10);
});

reportTest("new and gone functions are marked, and a search finds a gone one", "diff", async () => {
  await page.focus("#functions");
  await press("End");
  const names = (await cells("functions")).map((row) => row[5]);
  assert.ok(names.includes("newfresh") && names.includes(`gone${HOSTILE}`), String(names));
  await page.fill("#search", "injected");
  assert.equal(await text("matched"), "10.0% before, 0.0% after: −10.0; gone");
  await press("Enter");
  assert.equal(await page.inputValue("#widths"), "before");
  assert.ok((await text("frame")).startsWith(HOSTILE));
  assert.equal(await text("source-note"), "The later version has no samples in this function.");
});

reportTest("the names have room in a narrow window", "diff", async () => {
  for (const width of [500, 820, 900, 1400]) {
    await resize(width, 700);
    assert.ok(await page.$eval("#functions td.text", (cell) => cell.clientWidth >= 100), `at ${width}`);
  }
});

reportTest(
  "the verdict, the graph and the table have one figure, also for uneven runs and halves",
  () => {
    const stacks = (/** @type {number} */ hot, scale = 1) =>
      `main;hot ${hot * scale}\nmain;rest ${(1600 - hot) * scale}\n`;
    return compare(
      [100, 100, 100, 100].map((hot) => stacks(hot)),
      [stacks(560), stacks(600), stacks(580), stacks(660, 9)],
    );
  },
  async () => {
    assert.match(await text("causes"), /^hot went from 6\.3% to 37\.5% \(\+31\.3 ± /);
    assert.equal((await frameAt(0.9, 2))[2], "6.3% before, 37.5% after: +31.3");
    const [change, , , before, after] = (await cells("functions"))[0];
    assert.deepEqual([change, before, after], ["+31.3", "6.3%", "37.5%"]);
    assert.equal(
      await text("subject"),
      "before-0, before-1, before-2 and 1 more → after-0, after-1, after-2 and 1 more",
    );
  },
);

reportTest("each group has a verdict, which leads to its cause", "diff-groups", async () => {
  assert.match(await text("causes"), /^within route=pay, sign \(\/srv\/app\.py\) went from 20\.0% to 80\.0% /);
  await page.click("#verdicts-tab");
  assert.deepEqual(await cells("verdicts"), [
    ["regressed", "2.0%", "2.0%", "route=pay"],
    ["unchanged", "98.0%", "98.0%", "route=list"],
  ]);
  await choose("route=pay", "verdicts");
  assert.equal((await frameAt(0.5, 2))[0], "sign");
  assert.equal(await text("source-name"), "sign in app.py");
  assert.match(await text("verdict-reason"), /^Within it, sign /);
});
