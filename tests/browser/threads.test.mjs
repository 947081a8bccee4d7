// Threads, states, blame and requests in the report.
import assert from "node:assert/strict";

import {
  ROW_HEIGHT,
  cells,
  choose,
  colorAt,
  frameAt,
  options,
  page,
  press,
  record,
  reportTest,
  shares,
  text,
} from "./pages.mjs";

const [CPU, LOCK, IO, GIL] = [
  [0x2f, 0x9e, 0x57],
  [0xdc, 0x35, 0x45],
  [0x2f, 0x74, 0xe0],
  [0xf0, 0xa8, 0x18],
];

/**
 * The colour in the middle of a lane.
 * @param {number} across
 * @param {number} lane Its place among those in view.
 */
const laneColor = (across, lane, height = 13) =>
  colorAt(across, (58 + lane * height + (height >> 1) - 3) / ROW_HEIGHT, "timeline");

/**
 * @param {number} x
 * @param {number} lane
 */
const inLane = (x, lane) => ({ position: { x, y: 58 + 13 * lane + 6 } });

const tooltip = () => page.locator("#tooltip:visible div").allTextContents();

reportTest("each thread has a lane in the colours of its states, under its process", "server", async () => {
  const colors = [];
  for (const lane of [1, 2, 5, 7]) colors.push(await laneColor(0.5, lane));
  assert.deepEqual(colors, [CPU, LOCK, IO, GIL]);
  await page.hover("#timeline", inLane(600, 2));
  assert.match(String(await tooltip()), /^worker \(11\),Process 10,At \d\.\d\d s: lock 100\.0%$/);
  await page.hover("#timeline", inLane(600, 0));
  assert.match(String(await tooltip()), /^Process 10,,At .*: lock 42\.9% · io 28\.6% · /);
});

reportTest("threads are chosen by their lanes", "server", async () => {
  await page.click("#timeline", inLane(50, 1));
  assert.deepEqual(Object.keys(await shares()), ["report", "serve"]);
  await page.click("#timeline", { ...inLane(50, 5), modifiers: ["Shift"] });
  assert.deepEqual((await shares()).fetch, ["50.0%", "50.0%"]);
  assert.equal(await page.textContent("#threads option:checked"), "2 lanes");
  await page.click("#timeline", inLane(50, 0));
  assert.equal(await text("shown"), "7,000 of 8,000 samples");
});

reportTest("the last of 200 lanes can be scrolled to, and all fit on a screen", "crowd", async () => {
  assert.equal(await text("shown").then((shown) => shown.split(" of ")[1]), "12,000,000 samples");
  await page.$eval(
    "#lanes",
    (lanes) =>
      new Promise((done) => {
        lanes.addEventListener("scroll", done);
        lanes.scrollTop = lanes.scrollHeight;
      }),
  );
  assert.deepEqual(await laneColor(0.5, 8), LOCK);
  await page.hover("#timeline", inLane(50, 8));
  assert.deepEqual((await tooltip()).slice(0, 2), ["worker (4049)", "Process 4000"]);
  await press("l");
  assert.equal(await page.$eval("#lanes", (lanes) => lanes.scrollHeight - lanes.clientHeight), 0);
  assert.deepEqual(await colorAt(0.5, (58 + 203 * 2 - 1) / ROW_HEIGHT, "timeline"), LOCK);
});

reportTest("the page opens on the holder of the lock, not on those that wait", "server", async () => {
  assert.equal(await text("source-name"), "report in app.py");
  assert.equal(await page.textContent("#hottest td:last-child"), "    total()");
});

reportTest("states show in the graph, the table and each line", "server", async () => {
  assert.equal((await frameAt(0.2, 2)).at(-1), "lock 100.0%");
  assert.match((await frameAt(0.2, 1)).at(-1) ?? "", /^lock 37\.5% · io 33\.8% · /);
  // Across the foot of `serve`: cpu, gil, lock and io.
  const strip = [];
  for (const across of [0.1, 0.2, 0.5, 0.8]) strip.push(await colorAt(across, 1.75));
  assert.deepEqual(strip, [CPU, GIL, LOCK, IO]);
  const states = Object.fromEntries((await cells("functions")).map((row) => [row[3], row[2]]));
  assert.deepEqual([states.checkout, states.fetch, states.report, states.render], ["lock", "io", "cpu", "gil"]);
  await choose("checkout");
  assert.deepEqual(await page.locator("#hottest td").allTextContents(), [
    "37.5%",
    "37.5%",
    "lock",
    "21",
    "    with lock:",
  ]);
});

reportTest("samples can be grouped by any tag, also in the inverted graph", "server", async () => {
  const groups = ["No groups", "By process", "By thread", "By duration.route", "By holder", "By route", "By state"];
  assert.deepEqual(await options("#group"), groups);
  await page.selectOption("#group", "state");
  assert.deepEqual([(await frameAt(0.2, 1))[0], (await frameAt(0.2, 3))[0]], ["state=lock", "checkout"]);
  await press("i");
  assert.deepEqual([(await frameAt(0.2, 1))[0], (await frameAt(0.2, 2))[0]], ["state=lock", "checkout"]);
  await page.selectOption("#group", "pid");
  assert.deepEqual(await frameAt(0.95, 1).then((lines) => [lines[0], lines[2]]), [
    "Process 20",
    "12.5% (10.00 s, 1,000 samples)",
  ]);
});

reportTest("a wait leads to its blame", "server", async () => {
  await choose("checkout");
  assert.equal(await text("holders"), "Waits 100.0% of its time for a lock held by report (app.py:12)");
  await page.click("#holders button");
  assert.equal(await text("shown"), "3,000 of 8,000 samples");
  assert.deepEqual(await shares(), { report: ["100.0%", "100.0%"], serve: ["", "100.0%"] });
  assert.equal(await page.textContent("#hottest td:last-child"), "    total()");
  await page.click("#limits button:text('Who kept checkout waiting')");
  assert.equal(await text("source-name"), "checkout in app.py");
  await press("b");
  assert.equal(await text("shown"), "4,000 of 8,000 samples");
});

reportTest("the slowest request leads to what it did", "server", async () => {
  await page.click("#requests-tab");
  assert.deepEqual((await cells("requests"))[0], ["3.00 s", "4.00 s", "POST /pay", "worker (20)"]);
  await page.click("#requests tbody tr");
  assert.equal(await text("range"), "3.00 s, from 4.00 s to 7.00 s");
  assert.equal(await text("shown"), "300 of 8,000 samples");
  assert.equal(await text("source-name"), "retry in app.py");
  await press("End");
  assert.deepEqual([await text("shown"), await text("source-name")], ["100 of 8,000 samples", "pay in app.py"]);
  await page.click("#timeline", inLane(50, 1));
  assert.deepEqual(
    [await text("range"), await text("source-name")],
    ["1.00 s, from 7.00 s to 8.00 s", "report in app.py"],
  );
  await press("Escape");
  await page.click("#limits button");
  assert.equal(await text("shown"), "8,000 samples");
});

reportTest(
  "in a real recording, the slowest call leads to what it did",
  () => {
    const lines = ["import time", "def nap(): time.sleep(0.05)", "def doze(): time.sleep(1)", "def job(step): step()"];
    return record("jobs.py", [...lines, "job(nap)", "job(doze)", "job(nap)"], "--focus", "job");
  },
  async () => {
    await page.click("#requests-tab");
    await page.click("#requests tbody tr");
    assert.match(await text("source-name"), /^doze in /);
    await page.click("[role=tab][value=functions]");
    assert.ok(parseFloat((await shares()).doze[1] ?? "") > 95);
  },
);

reportTest(
  "a real wait for a lock leads to its holder",
  () =>
    record("locked.py", [
      "import threading, time",
      "lock, taken = threading.Lock(), threading.Event()",
      "def keep():",
      "    with lock: taken.set(); time.sleep(1)",
      "def want():",
      "    with lock: pass",
      "threading.Thread(target=keep).start()",
      "taken.wait()",
      "want()",
    ]),
  async () => {
    await choose("want");
    await page.click("#holders button:text-is('keep (locked.py:4)')");
    assert.match(await page.innerText("#hottest td:last-child"), /time\.sleep\(1\)$/);
  },
);
