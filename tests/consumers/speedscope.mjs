// usage: speedscope.mjs CHROMIUM FILE...
// Checks the first file against speedscope's schema, and opens each file in speedscope. Prints what it exports for each.
import { readFileSync } from "node:fs";
import process from "node:process";
import { URL } from "node:url";

import Ajv from "ajv";
import { chromium } from "playwright-core";

const release = new URL("../../node_modules/speedscope/dist/release/", import.meta.url);
const [executablePath, ...files] = process.argv.slice(2);
const parse = (path) => JSON.parse(readFileSync(path, "utf8"));

const validate = new Ajv({ strict: false }).compile(parse(new URL("file-format-schema.json", release)));
if (!validate(parse(files[0]))) throw new Error(JSON.stringify(validate.errors));

const browser = await chromium.launch({
  executablePath,
  args: ["--use-angle=swiftshader", "--enable-unsafe-swiftshader"],
});
try {
  const exported = [];
  for (const file of files) {
    const page = await browser.newPage({ offline: true, viewport: { width: 800, height: 200 } });
    page.setDefaultTimeout(100_000);
    await page.goto(new URL("index.html", release).href);
    await page.setInputFiles("input[type=file]", file);
    const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Export").dispatchEvent("click")]);
    exported.push(parse(await download.path()));
    await page.close();
  }
  process.stdout.write(JSON.stringify(exported));
} finally {
  await browser.close();
}
