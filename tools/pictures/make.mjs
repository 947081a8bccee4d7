// Makes the pictures of docs/images from real runs. It needs what tools/test leaves, and leave to attach to a process.
// usage: PATH="$(tools/interpreters.py --tools):$PATH" node tools/pictures/make.mjs
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

import { launchBrowser } from "../../tests/browser/browser.mjs";
import { captureScreen, screenAsHtml } from "./terminal.mjs";

const root = fileURLToPath(new URL("../..", import.meta.url));
const images = join(root, "docs/images");
// Its name is in the pictures.
const folder = "/tmp/pictured";
process.env.PATH = join(root, "build") + delimiter + process.env.PATH;

/** @param {string} command */
function run(command) {
  execFileSync("sh", ["-c", command], { cwd: folder, stdio: "inherit" });
}

/**
 * @param {string} name
 * @param {number} height
 * @param {(page: import("playwright-core").Page) => Promise<unknown>} [prepare]
 */
async function drawReport(name, height, prepare) {
  const page = await browser.newPage({ viewport: { width: 1400, height }, offline: true });
  await page.goto(pathToFileURL(join(folder, `${name}.html`)).href);
  await page.waitForSelector("#functions td");
  await prepare?.(page);
  await page.screenshot({ path: join(images, `${name}.png`) });
}

/**
 * @param {string} name
 * @param {{ columns: number, rows: number, command: string, until: RegExp }} options
 */
async function drawTerminal(name, options) {
  const page = await browser.newPage({ offline: true });
  await page.setContent(screenAsHtml(await captureScreen({ folder, ...options }), options.columns));
  await page.locator("pre").screenshot({ path: join(images, `${name}.png`) });
}

async function drawDump() {
  const bank = spawn("/usr/bin/python3", ["bank.py"], { cwd: folder });
  try {
    await once(bank.stdout, "data");
    const command = `sleep 1; echo '$ pystack-sample dump --pid ${bank.pid}'; pystack-sample dump --pid ${bank.pid}`;
    await drawTerminal("dump", { columns: 110, rows: 40, command, until: /Thread .*refund[^]*with stock/ });
  } finally {
    bank.kill();
  }
}

async function drawDiff() {
  const program = join(folder, "build_site.py");
  const original = readFileSync(program, "utf8");
  for (const [side, text] of Object.entries({ before: original.replace("range(120)", "range(40)"), after: original })) {
    writeFileSync(program, text);
    run(`for run in 1 2 3; do pystack-sample --mode cpu -o ${side}$run.pb.gz -- python build_site.py 1; done`);
  }
  run("pystack-sample diff --before before?.pb.gz --after after?.pb.gz --source . -o diff.html");
  await drawReport("diff", 760);
}

mkdirSync(images, { recursive: true });
mkdirSync(folder);
const browser = await launchBrowser();
try {
  for (const name of ["bank.py", "build_site.py", "serve_shop.py"]) {
    copyFileSync(join(root, "tools/pictures", name), join(folder, name));
  }
  run("pystack-sample -o report.html -- python build_site.py");
  await drawReport("report", 880, (page) => page.click("#functions .name[title=count_words]"));
  const python = execFileSync(join(root, "tools/interpreters.py"), ["3.13+django=6"], { encoding: "utf8" }).trim();
  run(`pystack-sample -r 200 -o server.html -- ${python} serve_shop.py 8`);
  await drawReport("server", 900, (page) => page.click("#functions .name[title=checkout]"));
  await drawDump();
  const command = "pystack-sample top --mode cpu -- python build_site.py 20";
  await drawTerminal("top", { columns: 110, rows: 22, command, until: /^[4-9]\.\d s of/m });
  await drawDiff();
} finally {
  await browser.close();
  rmSync(folder, { recursive: true });
}
