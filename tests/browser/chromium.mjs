import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

import { chromium } from "playwright-core";

/** The system's Chromium, headless. */
export function launchChromium() {
  const candidates = (process.env.PATH ?? "").split(delimiter).map((entry) => join(entry, "chromium"));
  const executablePath = candidates.find((path) => existsSync(path));
  assert.ok(executablePath, "chromium is not on PATH");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-lcd-text", "--disable-quic"] });
}
