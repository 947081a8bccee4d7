// Names, titles, source text and the layout of the report.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";

import { cells, choose, folder, isOnScreen, open, page, press, record, reportTest, run, text } from "./pages.mjs";

reportTest("in a small window, a thin tower does not push the slow line off the first screen", "tower", async () => {
  for (const [width, height] of [
    [800, 700],
    [1400, 700],
  ]) {
    await page.setViewportSize({ width, height });
    await open(page.url());
    assert.equal(await page.textContent("#hottest td:nth-child(3)"), "60");
    assert.equal(await isOnScreen("#hottest"), true);
    assert.ok(await page.$eval("#flames", (flames) => flames.clientHeight < 120));
  }
});

reportTest("namesakes get as much of their paths as tells them apart", "names", async () => {
  const places = (await cells("functions")).map((row) => row.slice(2).join(" ").slice(-26));
  assert.deepEqual(places.slice(0, 2), ["get shop/views.py:8", "get blog/views.py:8"]);
  assert.ok(places.includes("odd we\\x1bird.py:1"), String(places));
});

reportTest("a long name keeps its end, in the table and in the graph", "names", async () => {
  assert.equal(await isOnScreen("#functions .name[title$=_second] :last-child"), true);
  const labels = await page.evaluate(async () => {
    /** @type {string[]} */
    const drawn = [];
    CanvasRenderingContext2D.prototype.fillText = (/** @type {string} */ label) => void drawn.push(label);
    document.dispatchEvent(new Event("themechange"));
    await new Promise(requestAnimationFrame);
    return drawn;
  });
  assert.equal(labels.filter((label) => /^x+…x+_(first|second)$/.test(label)).length, 2);
});

reportTest("source in Latin-1 is decoded", "names", async () => {
  await choose("get");
  assert.equal(await page.textContent("#hottest td:last-child"), "    return 'café'");
});

reportTest(
  "so is that of a real recording, far below the line that declares it",
  () => {
    const script = join(folder, "old.py");
    const source = `# coding: koi8-r\n${"\n".repeat(30)}import time\ndef rest(): time.sleep(0.5)  # \xd3\xcf\xce\nrest()`;
    writeFileSync(script, Buffer.from(source, "latin1"));
    return run("pystack-sample", "-f", "html", "-o", "-", "--", "/usr/bin/python3", script);
  },
  async () => assert.match(await page.innerText("#hottest td:last-child"), /# сон$/),
);

reportTest(
  "a converted page has the name of its file as its title",
  () => {
    writeFileSync(join(folder, "nightly.folded"), "main;work 3\n");
    return run("pystack-sample", "report", join(folder, "nightly.folded"), "-f", "html", "-o", "-");
  },
  async () =>
    assert.deepEqual(
      [await text("subject"), await page.title()],
      ["nightly.folded", "nightly.folded · pystack-sample"],
    ),
);

reportTest(
  "the header of --tasks says so",
  () => record("tasks.py", ["import asyncio", "asyncio.run(asyncio.sleep(0.3))"], "--tasks"),
  async () => assert.match(await text("facts"), / · of tasks, not threads · /),
);

reportTest("folding moves own time to the calling line too", "known", async () => {
  await choose("render");
  assert.deepEqual((await cells("source"))[0], ["", "24.0%", "7", ""]);
  await press("f");
  assert.deepEqual(await cells("source"), [["24.0%", "24.0%", "7", ""]]);
});

reportTest(
  "with -F, no line is given its function's time",
  () => record("merged.py", ["import time", "def rest():", "    time.sleep(0.5)", "rest()"], "-F"),
  async () => {
    await choose("rest");
    assert.match(await text("source-note"), /^-F has merged the lines/);
    assert.equal(await page.textContent("#hottest td:last-child"), "def rest():");
    assert.doesNotMatch(await text("source"), /%/);
  },
);
