// The address, the keys, the search, and how the panels follow each other.
import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";

import {
  cells,
  choose,
  frameAt,
  isOnScreen,
  open,
  page,
  point,
  press,
  record,
  reportTest,
  run,
  selectRange,
  text,
} from "./pages.mjs";

/** All that a view shows, in short. */
async function snapshot() {
  return {
    texts: await Promise.all(["shown", "range", "matched", "source-name"].map(text)),
    order: await page.textContent("#functions [aria-sort]"),
    search: await page.inputValue("#search"),
    threads: await page.inputValue("#threads"),
    switches: await page.$$eval("input:checked", (boxes) => boxes.map(({ id }) => id)),
    frames: [await frameAt(0.5, 0), await frameAt(0.01, 1), await frameAt(0.99, 2)],
  };
}

/** @param {string} query */
async function search(query) {
  await page.fill("#search", query);
  return text("matched");
}

reportTest("the view survives a reload and a pasted link, and Back undoes a step", "known", async () => {
  const views = [await snapshot()];
  const steps = [
    () => selectRange(1, 9),
    () => page.selectOption("#threads", { label: "Process 10, all threads" }),
    async () => page.mouse.click(...(await point(0.75, 2))),
    () => page.locator("#search").pressSequentially("s&b=#% |escape"),
    () => page.check("#idle"),
    () => page.check("#fold"),
    () => page.check("#inverted").then(() => page.click("#functions th:has-text('Where')")),
  ];
  for (const step of steps) {
    await step();
    views.push(await snapshot());
    assert.notDeepEqual(views.at(-1), views.at(-2));
  }
  const link = await page.evaluate(() => location.href);
  await page.reload();
  await page.waitForSelector("body:not([aria-busy])");
  for (const view of views.slice(1).reverse()) {
    assert.deepEqual(await snapshot(), view);
    await page.evaluate(() => new Promise((done) => (addEventListener("popstate", done), history.back())));
  }
  assert.deepEqual(await snapshot(), views[0]);
  await open(link);
  assert.deepEqual(await snapshot(), views.at(-1));
  await press("Escape");
  assert.deepEqual(await snapshot(), views[0]);
});

reportTest("a link that was edited, or made for another file, shows what it can", "server", async (file) => {
  const odd =
    "zoom=9999.1&invertedZoom=x&chosen=9999&call=99&waiter=9999&range=5&threads=7&where=a&group=b&list=c&detail=d";
  await open(`${pathToFileURL(file)}#${odd}&fold=true&tall=e&search=(`);
  assert.equal(await text("shown"), "8,000 samples");
  assert.deepEqual([await page.isVisible("#functions"), await page.isVisible("#source")], [true, true]);
});

reportTest("Esc undoes each step, and the keys work wherever the focus is", "known", async () => {
  const first = await snapshot();
  await press("/", ..."escape", "Enter", "i");
  await page.mouse.click(...(await point(0.5, 1)));
  await page.focus("#threads");
  await press("Escape");
  assert.deepEqual([await page.isVisible("#reset-zoom"), await page.isChecked("#inverted")], [false, true]);
  await page.focus("#functions");
  await press("Escape");
  assert.deepEqual([await page.isChecked("#inverted"), await page.inputValue("#search")], [false, "escape"]);
  await page.focus("#fold");
  await press("Escape");
  assert.deepEqual(await snapshot(), first);
  for (const id of ["threads", "timeline", "source-scroller", "theme"]) {
    await page.focus(`#${id}`);
    await press("i", "/");
    assert.equal(await page.evaluate(() => document.activeElement?.id), "search");
    assert.equal(await page.isChecked("#inverted"), id === "threads" || id === "source-scroller");
  }
});

reportTest("the search knows the patterns of --focus", "names", async (file) => {
  const patterns = ["get", "dumps", "json.dumps", "yaml", "total", "Cart.*", "cart.total", "shop", "shop.views"];
  for (const pattern of [...patterns, "views.py", "blog/views.py", "/srv/*", "*_first", "g?t", "api.dumps", "*a*t*l"]) {
    const kept = String(run("pystack-sample", "report", file, "--focus", pattern, "-f", "collapsed", "-o", "-"));
    const count = kept
      .trim()
      .split("\n")
      .reduce((all, line) => all + Number(line.split(" ").at(-1)), 0);
    assert.equal(await search(pattern), `${count.toFixed(1)}% matched`, pattern);
  }
});

reportTest(
  "the search takes lines, labels, blanks and the start of a name, and Enter goes there",
  "known",
  async () => {
    for (const query of ["app.py:11", "walk ", " Walk (/srv/app.py:12)", "wal", "app.py:10"]) {
      assert.equal(await search(query), "40.0% matched", query);
    }
    assert.equal(await search("jinja2.env"), "24.0% matched");
    assert.equal(await search("app.py:13"), "No match");
    await search("app.py:12");
    await press("Enter");
    assert.equal(await page.textContent("#hottest td:nth-child(3)"), "12");
    await page.mouse.click(...(await point(0.1, 2)));
    await search("re.sub|parse");
    await press("Enter");
    assert.match(await text("frame"), /^sub · /);
    assert.equal((await frameAt(0.5, 4))[0], "sub");
    await press("n");
    assert.equal(await text("source-name"), "parse in app.py");
  },
);

reportTest("whatever a view hides, a search says that it is there", "known", async () => {
  /** @type {[() => Promise<unknown>, string, string][]} */
  const cases = [
    [async () => {}, "Condition.wait", "10.00 s hidden as idle"],
    [() => page.selectOption("#threads", { label: "MainThread (20)" }), "walk", "5.00 s hidden in other threads"],
    [() => selectRange(0, 1), "render", "3.00 s hidden outside the range"],
    [() => page.check("#fold"), "sub", "3.00 s hidden in folded libraries"],
  ];
  for (const [hide, query, note] of cases) {
    await hide();
    assert.equal(await search(query), `No match in view; ${note}`);
    await press("Enter");
    assert.match(await text("matched"), /^[\d.]+% matched$/);
    assert.ok((await text("source-name")).startsWith(query));
  }
});

reportTest("so it does for the menus and the blame", "server", async () => {
  await page.selectOption("#tags label:last-child select", "state=cpu");
  assert.equal(await search("serve"), "100.0% matched; 70.00 s hidden by the menus");
  await page.click("#reveal");
  assert.equal(await text("matched"), "100.0% matched");
  assert.equal(await search("/pay"), "No function, but POST /pay");
  await press("Enter");
  assert.equal(await text("shown"), "1,000 of 8,000 samples");
  await press("Escape", "b");
  assert.equal(await search("checkout"), "No match in view; 30.00 s hidden by the blame");
});

reportTest(
  "a pool's job that waits for a subprocess is found",
  () =>
    record("pooled.py", [
      "import concurrent.futures, subprocess",
      "def f():",
      "    subprocess.run(['sleep', '0.5'])",
      "concurrent.futures.ThreadPoolExecutor().submit(f).result()",
    ]),
  async () => {
    assert.match(await search("f"), /^[\d.]+% matched$/);
    await press("Enter");
    assert.equal(await page.textContent("#hottest td:last-child"), "    subprocess.run(['sleep', '0.5'])");
  },
);

reportTest("callers and callees are summed", "shared-callee", async () => {
  await choose("encode");
  await page.click("#calls-tab");
  const list = async (/** @type {string} */ id) => (await cells(id)).map((row) => row.slice(0, 2).join(" "));
  assert.deepEqual(await list("callers"), ["32 32.0% save", "14 14.0% send"]);
  assert.deepEqual((await list("callees")).slice(0, 2), ["14 14.0% strings", "8 8.0% ints"]);
  await choose("save", "callers");
  assert.deepEqual([await list("callers"), await list("callees")], [["32 32.0% main"], ["32 32.0% encode"]]);
});

reportTest("Source follows the range until the user chooses", "known", async () => {
  assert.equal(await text("source-name"), "walk in app.py");
  await selectRange(0, 2.5);
  assert.equal(await text("source-name"), "parse in app.py");
  await choose("walk");
  await selectRange(0.5, 2.5);
  assert.equal(await text("source-name"), "walk in app.py");
});

reportTest("the graph and the table scroll to each other", "wide", async () => {
  await page.focus("#flames");
  await press("Home");
  await page.mouse.click(...(await point(0.5, 1)));
  assert.equal(await page.textContent("#functions [aria-current] .name"), "function_0");
  assert.ok(await page.$eval("#functions", (table) => table.scrollTop > 10_000));
  assert.equal(await isOnScreen("#functions [aria-current]"), true);
  await page.focus("#functions");
  await press("Home");
  assert.ok(await page.$eval("#flames", (flames) => flames.scrollTop > 0));
});

reportTest("the zoom outlasts inverting and folding", "known", async () => {
  await page.mouse.click(...(await point(0.5, 3)));
  await press("i");
  assert.deepEqual([(await frameAt(0.01, 0))[0], (await frameAt(0.01, 1))[0]], ["all in escape", "sub"]);
  await press("i", "f");
  assert.equal((await frameAt(0.01, 2))[0], "render");
  await press("f");
  assert.match(await text("frame"), /^escape · /);
  await press("f");
  await page.mouse.click(...(await point(0.5, 1)));
  await page.mouse.click(...(await point(0.6, 2)));
  await press("f");
  assert.match(await text("frame"), /^render · /);
});
