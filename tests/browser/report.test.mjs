// The figures, panels and limits of the report.
import assert from "node:assert/strict";
import { readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { IS_FIREFOX } from "./browser.mjs";
import {
  HOSTILE,
  ROW_HEIGHT,
  cells,
  choose,
  colorAt,
  folder,
  frameAt,
  options,
  page,
  point,
  press,
  problems,
  record,
  reportTest,
  run,
  selectRange,
  shares,
  text,
} from "./pages.mjs";

reportTest("the header says what was profiled, how, and what was lost", "known", async () => {
  assert.equal(await text("subject"), "python app.py");
  assert.match(
    await text("facts"),
    /^2,250 samples of 2 processes in 10\.00 s of wall time, at 100 Hz.* service=shop$/,
  );
  assert.match(await text("losses"), /^Samples lost.*: 3$/);
  assert.equal(await page.isVisible("#keys"), false);
  await press("?");
  assert.equal(await page.isVisible("#keys"), true);
});

reportTest("frames are as wide as their share, and a click zooms", "known", async () => {
  const walk = ["walk", "/srv/app.py:10", "Total 40.0% (5.00 s, 500 samples)"];
  assert.deepEqual(await frameAt(0.39, 2), [...walk, "Own 0.0% (0.00 s, 0 samples)"]);
  assert.deepEqual(await frameAt(0.39, 4), [...walk, "Own 40.0% (5.00 s, 500 samples)"]);
  assert.equal((await frameAt(0.41, 2))[0], "render");
  assert.equal((await frameAt(0.79, 2))[0], "parse");
  assert.deepEqual((await frameAt(0.81, 2)).slice(0, 2), ["dgemm", "libblas.so"]);
  assert.deepEqual(await frameAt(0.7, 3), []);

  await page.mouse.click(...(await point(0.5, 2)));
  for (const across of [0.01, 0.99]) assert.equal((await frameAt(across, 3))[0], "escape");
  assert.equal((await frameAt(0.99, 1))[0], "main");
  await page.check("#idle");
  assert.equal((await frameAt(0.01, 3))[0], "escape", "a change of threads keeps the zoom");
  await page.click("#reset-zoom");
  assert.equal((await frameAt(0.01, 2))[0], "walk");
});

reportTest("the table counts recursion once, and sorts", "known", async () => {
  const names = async () => (await cells("functions")).map((row) => row[2]);
  assert.deepEqual((await cells("functions"))[0], ["5.00 s 40.0%", "5.00 s 40.0%", "walk", "app.py:10"]);
  assert.deepEqual((await shares()).main, ["", "80.0%"]);
  assert.deepEqual((await names()).slice(0, 4), ["walk", "sub", "kernel", "parse"]);
  await page.click("#functions th:has-text('Total')");
  assert.deepEqual((await names()).slice(0, 2), ["main", "walk"]);
  await page.click("#functions th:has-text('Function')");
  const rising = await names();
  assert.deepEqual(rising, ["dgemm", "escape", "kernel", "main", "parse", "render", "solve", "sub", "walk"]);
  await page.click("#functions th:has-text('Function')");
  assert.deepEqual(await names(), rising.reverse());
});

reportTest("a search counts each sample once", "known", async () => {
  const plain = await colorAt(0.2, 2);
  for (const [query, share] of [
    ["walk|main", "80.0% matched"],
    ["JINJA2", "24.0% matched"],
    ["walks", "No match"],
    ["walk", "40.0% matched"],
  ]) {
    await page.fill("#search", query);
    assert.equal(await text("matched"), share);
  }
  assert.deepEqual(Object.keys(await shares()), ["walk"]);
  assert.deepEqual(await colorAt(0.2, 2), [0xe8, 0x79, 0xf9]);
  assert.deepEqual(await colorAt(0.55, 1.5, "timeline"), [0xe8, 0x79, 0xf9]);
  assert.notDeepEqual(await colorAt(0.2, 1.5, "timeline"), [0xe8, 0x79, 0xf9]);
  await press("Escape");
  assert.equal(await text("matched"), "");
  assert.deepEqual(await colorAt(0.2, 2), plain);
});

reportTest("the inverted view starts from the innermost frames", "known", async () => {
  await press("i");
  assert.deepEqual(await frameAt(0.5, 1), [
    "sub",
    "/usr/lib/python3.12/re/__init__.py:1",
    "24.0% (3.00 s, 300 samples)",
  ]);
  assert.equal((await frameAt(0.5, 4))[0], "main");
});

reportTest("folding leaves the call into a library, which gets its time", "known", async () => {
  await press("f");
  assert.deepEqual(await frameAt(0.5, 3), []);
  const folded = await shares();
  assert.deepEqual(folded.render, ["24.0%", "24.0%"]);
  assert.deepEqual(Object.keys(folded).sort(), ["dgemm", "kernel", "main", "parse", "render", "solve", "walk"]);
});

reportTest("folding goes through a library's machine code, and stops at the user's", "callback", async () => {
  await press("f");
  assert.deepEqual(await shares(), { test: ["100.0%", "100.0%"], run: ["", "100.0%"] });
});

reportTest("threads and processes can be chosen, and idle ones hidden", "known", async () => {
  assert.equal(await text("shown"), "1,250 of 2,250 samples");
  await press("h");
  assert.equal(await text("shown"), "2,250 samples");
  assert.deepEqual((await shares())["Condition.wait"], ["44.4%", "44.4%"]);
  await press("h");
  for (const [label, shown] of [
    ["Process 10, all threads", "1,000"],
    ["MainThread (20)", "250"],
    ["waiter (11), idle", "1,000"],
  ]) {
    await page.selectOption("#threads", { label });
    assert.equal(await text("shown"), `${shown} of 2,250 samples`);
  }
  assert.deepEqual(await shares(), { "Condition.wait": ["100.0%", "100.0%"] });
});

reportTest("the file names the main thread, and what that waits for stays in view", "waiting", async () => {
  assert.deepEqual(Object.keys(await shares()).sort(), ["Popen._try_wait", "beat"]);
  assert.deepEqual(await options("#threads"), [
    "All 3 threads",
    "boss (12)",
    "heartbeat (11)",
    "MainThread (10), idle",
  ]);
  assert.deepEqual(await options("#tags select"), ["All", "idle · 0.0%", "wait · 66.7%", "cpu · 33.3%"]);
  assert.equal(
    await text("causes"),
    "The program waits 67% of its time for another thread, task or process, in Popen._try_wait (subprocess.py:1).",
  );
});

reportTest("shares and times follow the weights, and samples are only counted", "uneven", async () => {
  assert.deepEqual(
    (await cells("functions")).map((row) => row.slice(0, 3)),
    [
      ["4.00 s 50.0%", "4.00 s 50.0%", "heavy"],
      ["3.00 s 37.5%", "3.00 s 37.5%", "light"],
      ["1.00 s 12.5%", "1.00 s 12.5%", "late"],
      ["", "8.00 s 100.0%", "main"],
    ],
  );
  assert.deepEqual((await frameAt(0.49, 2)).slice(2), [
    "Total 50.0% (4.00 s, 22 samples)",
    "Own 50.0% (4.00 s, 22 samples)",
  ]);
  assert.equal((await frameAt(0.51, 2))[0], "light");
  assert.deepEqual(
    (await cells("source")).find((row) => row[2] === "20"),
    ["50.0%", "50.0%", "20", ""],
  );
  await page.fill("#search", "light");
  assert.equal(await text("matched"), "37.5% matched");
});

reportTest("a range has its part of the slots that it cuts", "uneven", async () => {
  await selectRange(2.5, 4.5);
  assert.equal(await text("frame"), "all · 100.0% (2.00 s, 65 samples)");
  assert.deepEqual(await shares(), { heavy: ["75.0%", "75.0%"], light: ["25.0%", "25.0%"], main: ["", "100.0%"] });
  // Half of a slot that has one late tick.
  await selectRange(5.5, 6);
  assert.equal(await text("frame"), "all · 100.0% (500 ms, 1 sample)");
  // Half a second each of `heavy`, of the hole, and of the slot that is half a hole.
  await selectRange(6.5, 8.5);
  assert.deepEqual(
    (await cells("functions")).map((row) => row[1]),
    ["500 ms 66.7%", "250 ms 33.3%", "750 ms 100.0%"],
  );
  await selectRange(7, 8);
  assert.equal(await text("shown"), "0 of 422 samples");
  assert.deepEqual(await shares(), {});
});

reportTest("the timeline draws missed ticks at full height, and holes as holes", "uneven", async () => {
  /** @type {(second: number) => Promise<Set<string>>} The colours of 12 pixels in a row near the top. */
  const colorsAt = async (second) => {
    const colors = new Set();
    for (let pixel = 0; pixel < 12; ++pixel)
      colors.add(String(await colorAt(second / 10 + pixel / 1140, 0.2, "timeline")));
    return colors;
  };
  const userCode = String([0xf9, 0xab, 0x5e]);
  for (const second of [1, 4, 6]) assert.deepEqual([...(await colorsAt(second))], [userCode]);
  const [hole, partly] = [await colorsAt(7.5), await colorsAt(9)];
  assert.ok(hole.size > 1 && !hole.has(userCode), "a hole is hatched, and empty");
  assert.ok(partly.size > 1 && partly.has(userCode), "a slot with a hole in it is hatched, and at full height");

  /** @param {number} second */
  const tooltipAt = async (second) => {
    const box = await page.locator("#timeline").boundingBox();
    assert.ok(box);
    await page.mouse.move(box.x + (second / 10) * box.width, box.y + 20);
    return page.locator("#tooltip:visible div").allTextContents();
  };
  const [cause, effect] = ["The sampler could not run for 1.00 s", "This time is charged to nobody."];
  assert.deepEqual(await tooltipAt(7.5), [cause, "From 7.00 s to 8.00 s", effect]);
  assert.deepEqual(await tooltipAt(9), [cause, "Somewhere between 8.00 s and 10.00 s", effect]);
  assert.deepEqual(await tooltipAt(6), []);
});

reportTest(
  "a report of version 1 keeps its threads and source, and its missed ticks are no holes",
  () => run("pystack-sample", "report", "tests/saved/version-1/shop.html", "-f", "html", "-o", "-"),
  async () => {
    assert.equal((await options("#threads")).length, 6);
    await choose("work");
    assert.equal(await page.textContent("#hottest td:last-child"), '        json.dumps({"order": 1})');
    const box = await page.locator("#timeline").boundingBox();
    assert.ok(box);
    for (let part = 0.15; part < 0.25; part += 0.01) {
      await page.mouse.move(box.x + 170 + part * (box.width - 170), box.y + 20);
      assert.deepEqual(await page.locator("#tooltip:visible div").allTextContents(), []);
    }
  },
);

reportTest("weight without samples has a width, and samples without weight have none", "cpu", async () => {
  assert.equal(await text("frame"), "all · 100.0% (4.00 s, 15 samples)");
  assert.deepEqual((await frameAt(0.9, 1)).slice(2, 3), ["Total 25.0% (1.00 s, 0 samples)"]);
  assert.deepEqual((await frameAt(0.5, 1)).slice(2), [
    "Total 75.0% (3.00 s, 15 samples)",
    "Own 75.0% (3.00 s, 10 samples)",
  ]);
  assert.deepEqual(await frameAt(0.5, 2), []);
});

reportTest("another profiler's amounts are called neither samples nor seconds", "amounts", async () => {
  assert.equal(await text("shown"), "2,000 inuse_space (bytes)");
  assert.equal((await cells("functions"))[0][0], "1,499.75 75.0%");
  assert.equal((await frameAt(0.9, 1))[2], "Total 25.0% (500.25 inuse_space (bytes))");
});

reportTest("a tag that the page has never heard of can be chosen, beside the threads", "tagged", async () => {
  const [flavour, retry] = ["#tags label:nth-child(1) select", "#tags label:nth-child(2) select"];
  // Every sample has the same `service`, so that gets no menu.
  assert.deepEqual(await page.locator("#tags label > span").allTextContents(), ["flavour", "retry"]);
  assert.deepEqual(await options("#threads"), ["All 2 threads", "a (1)", "b (2)"]);
  assert.deepEqual(await options(flavour), ["All", "sweet · 60.0%", "sour · 30.0%", "(not set) · 10.0%"]);
  assert.deepEqual(await options(retry), ["All", "yes · 20.0%", "(not set) · 80.0%"]);

  await page.selectOption(flavour, { index: 1 });
  assert.deepEqual(await shares(), { bake: ["66.7%", "66.7%"], stir: ["33.3%", "33.3%"] });
  assert.deepEqual(await options(retry), ["All", "yes · 33.3%", "(not set) · 66.7%"]);
  await page.selectOption("#threads", { label: "b (2)" });
  assert.deepEqual(await shares(), { stir: ["100.0%", "100.0%"] });
  assert.deepEqual(await options(flavour), ["All", "sweet · 66.7%", "sour · 0.0%", "(not set) · 33.3%"]);
  await page.selectOption(flavour, { index: 3 });
  assert.equal(await text("frame"), "all · 100.0% (1.00 s, 1 sample)");
  assert.deepEqual(await shares(), { rest: ["100.0%", "100.0%"] });
});

reportTest("many tags, many values and long ones are cut, and the page says so", "many-tags", async () => {
  assert.equal(await page.locator("#tags select").count(), 16);
  assert.equal(await page.textContent("#tags > .aside"), "Tags without a menu: 5");
  const menu = "#tags label:first-child select";
  const values = await options(menu);
  assert.equal(values.length, 202);
  assert.deepEqual([values[1], values.at(-1)], [`${"x".repeat(120)}… · 50.0%`, "(800 more) · 40.0%"]);
  await page.selectOption(menu, { index: 201 });
  assert.equal(await text("shown"), "800 of 2,000 samples");
});

reportTest("source lines have their own and total share", "known", async () => {
  const lines = (await cells("source")).filter((row) => row[3]);
  assert.deepEqual(lines, [
    ["", "", "10", "def walk(node):"],
    ["40.0%", "40.0%", "11", "\tcount(node)"],
    ["", "40.0%", "12", "\twalk(node.next)"],
  ]);
  await choose("escape");
  assert.match(await text("source-note"), /not in the report/);
  assert.deepEqual(await cells("source"), [
    ["", "24.0%", "7", ""],
    ["", "24.0%", "8", ""],
  ]);
  await choose("sub");
  assert.match(await text("source-note"), /has changed/);
});

reportTest("a range of the timeline narrows every panel", "known", async () => {
  const box = await page.locator("#timeline").boundingBox();
  assert.ok(box);
  // The names of the lanes take 170 pixels.
  await page.mouse.move(box.x + 170 + 0.6 * (box.width - 170), box.y + 20);
  await page.mouse.down();
  await page.mouse.move(box.x + 170 + 0.3 * (box.width - 170), box.y + 20);
  await page.mouse.up();
  await page.waitForSelector("#shown:text-matches('^(299|300|301) of')");
  assert.deepEqual(await shares(), { walk: ["100.0%", "100.0%"], main: ["", "100.0%"] });
  assert.equal((await frameAt(0.99, 2))[0], "walk");

  await press("Escape");
  assert.equal(await text("shown"), "1,250 of 2,250 samples");
  await press("ArrowRight", "Shift+ArrowRight", "ArrowRight", "ArrowRight", "ArrowRight");
  assert.equal(await text("range"), "1.00 s, from 1.50 s to 2.50 s");
  assert.deepEqual((await shares()).parse, ["50.0%", "50.0%"]);
});

reportTest("each kind of code has its colour, in light and dark", "known", async () => {
  const kinds = async () => [
    await colorAt(0.2, 1),
    await colorAt(0.6, 2),
    await colorAt(0.6, 4),
    await colorAt(0.95, 2),
    await colorAt(0.95, 3),
  ];
  const light = await kinds();
  // Firefox cannot be told to change the system's setting.
  await (IS_FIREFOX ? press("t") : page.emulateMedia({ colorScheme: "dark" }));
  await page.waitForSelector("html[data-theme=dark]");
  const dark = await kinds();
  for (const colors of [light, dark]) {
    for (const [index, color] of colors.entries()) {
      const distances = colors
        .slice(0, index)
        .map((other) => Math.hypot(...other.map((value, at) => value - color[at])));
      assert.ok(Math.min(...distances) > 25, `${color} is too like another`);
    }
  }
  assert.ok(light.every((color, kind) => color[1] > dark[kind][1] + 40));
  await press("t");
  assert.deepEqual(await kinds(), light);
  assert.equal(await text("legend"), "Your codeLibrariesStandard libraryNativeJIT");
});

reportTest("the keyboard reaches every panel", "known", async () => {
  await press("/", "Enter", "ArrowDown", "ArrowDown", "ArrowRight");
  assert.match(await text("frame"), /^render · .* Total 24\.0%/);
  assert.equal(await text("source-name"), "render in jinja2/environment.py");
  await press("Enter");
  assert.equal((await frameAt(0.01, 2))[0], "render");
  await press("Escape");
  assert.equal((await frameAt(0.01, 2))[0], "walk");
  await press("Tab", "Tab", "Tab", "Tab", "Enter");
  assert.equal((await cells("functions"))[0][2], "main");
  await press("Home", "ArrowDown");
  assert.equal(await text("source-name"), "walk in app.py");
  await press("e");
  assert.equal(await page.isVisible("#functions"), false);
});

reportTest(
  "a real recording has the totals of its collapsed file, and its source, also when it was read back",
  () => {
    const [script, first] = [join(folder, "app.py"), join(folder, "first.html")];
    writeFileSync(script, "import time\ndef rest():\n    time.sleep(1)\nrest()\n");
    run("pystack-sample", "-o", first, "-o", join(folder, "app.folded"), "--", "/usr/bin/python3", script);
    rmSync(script);
    return run("pystack-sample", "report", first, "-f", "html", "-o", "-");
  },
  async () => {
    const lines = readFileSync(join(folder, "app.folded"), "utf8").trim().split("\n");
    const count = (/** @type {string[]} */ some) => some.reduce((all, line) => all + Number(line.split(" ").at(-1)), 0);
    assert.equal(await text("shown"), `${count(lines).toLocaleString("en-US")} samples`);
    const share = (100 * count(lines.filter((line) => line.includes(";rest (")))) / count(lines);
    assert.ok(Math.abs(parseFloat((await shares()).rest[1] ?? "") - share) <= 0.05 + 100 / count(lines));
    await choose("rest");
    assert.equal(await page.textContent("#hottest td:last-child"), "    time.sleep(1)");
    assert.match(await text("threads"), /Thread \(\d+\)/);
    assert.equal(await page.isVisible("#timeline"), true);
  },
);

reportTest(
  "a real recording in which threads keep each other from the GIL opens",
  () =>
    record("crowd.py", [
      "import threading, time",
      "def crunch():",
      "    end = time.monotonic() + 0.5",
      "    while time.monotonic() < end: pass",
      "for _ in range(4): threading.Thread(target=crunch).start()",
    ]),
  async () => {
    assert.equal(await page.isVisible("#failure"), false);
    assert.ok((await options("#tags")).some((option) => option?.startsWith("gil")));
    assert.equal((await cells("functions")).filter((row) => row.at(-2) === "crunch").length, 1);
  },
);

const LEAK = [
  "import time",
  "kept = []",
  "def remember(): kept.append(b'x' * (2 << 20))",
  "for _ in range(30): remember(), time.sleep(0.01)",
  "time.sleep(0.2)",
];

reportTest(
  "resident memory is drawn under the timeline",
  () => record("leak.py", LEAK),
  async () => {
    const [, first, last] = /^([\d.]+) MiB to ([\d.]+) MiB/.exec((await text("memory-course")) ?? "") ?? [];
    assert.ok(Number(last) - Number(first) > 55 && Number(last) < 90, `${first} to ${last}`);
    const [above, chart] = [await page.locator("#timeline").boundingBox(), await page.locator("#memory").boundingBox()];
    assert.ok(above && chart && chart.y >= above.y + above.height);
    await page.mouse.move(chart.x + 0.85 * chart.width, chart.y + chart.height / 2);
    assert.match((await text("tooltip")) ?? "", /Process \d+: [67]\d\.\d MiB/);
  },
);

reportTest(
  "a profile of memory is in bytes",
  () => record("leak.py", LEAK, "--mode", "memory"),
  async () => {
    const row = (await cells("functions")).find((each) => each.at(-2) === "remember");
    assert.match(row?.[0] ?? "", /^(5[5-9]|6[01])\.\d MiB/);
    assert.deepEqual([await page.isVisible("#timeline"), await page.isVisible("#memory")], [false, true]);
  },
);

reportTest("names stay text", "hostile", async (file) => {
  assert.equal(await text("subject"), HOSTILE);
  assert.ok((await text("facts")).endsWith(`${HOSTILE}=${HOSTILE}`));
  assert.equal(await text("threads"), `${HOSTILE} (1)`);
  assert.equal(await page.textContent("#tags label > span"), `tag ${HOSTILE}`);
  assert.equal((await options("#tags"))[1], `${HOSTILE} · 50.0%`);
  assert.equal((await cells("functions"))[0][2], HOSTILE);
  assert.deepEqual((await frameAt(0.5, 1)).slice(0, 2), [HOSTILE, `${HOSTILE}:1`]);
  assert.equal((await cells("source"))[0][3], HOSTILE.replace("\\udcff", "\ufffd"));
  assert.equal(await page.evaluate("window.injected"), undefined);
  assert.equal(readFileSync(file, "utf8").split("<script").length - 1, 3);
});

reportTest("the page allows no other script", "empty", async () => {
  assert.equal(await text("failure"), "There are no samples in this profile.");
  const refusal = await page.evaluate(
    () =>
      new Promise((done) => {
        addEventListener("securitypolicyviolation", (event) => done(event.effectiveDirective));
        document.body.append(Object.assign(document.createElement("script"), { text: "ran = 1" }));
      }),
  );
  assert.equal(refusal, "script-src-elem");
  assert.equal(await page.evaluate("window.ran"), undefined);
  problems.length = 0;
});

reportTest(
  "a file that was cut short says so",
  () => run("html_fixture", "known").subarray(0, -200),
  async () => {
    assert.match(await text("failure"), /may be damaged/);
    problems.length = 0; // Firefox logs the damage too.
  },
);

reportTest("a stack of 20,000 frames can be followed to its end", "deep", async () => {
  assert.equal(await page.isVisible("#timeline"), false);
  await press("/", "Enter", "End");
  assert.match(await text("frame"), /^bottom · .* Own 100\.0% \(1 sample\)$/);
  assert.ok((await page.locator("#flames").evaluate((flames) => flames.scrollTop)) > 19_900 * ROW_HEIGHT);
});

reportTest("100,000 distinct stacks take under 5 MB", "wide", async (file) => {
  assert.ok(statSync(file).size < 5e6);
  assert.equal(await text("shown"), "200,000 samples");
  assert.match(await text("frame"), /^all · 100\.0% \(2,000 s, 200,000 samples\)$/);
});
