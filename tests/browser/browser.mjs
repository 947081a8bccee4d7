import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

import { chromium, firefox } from "playwright-core";

/** @param {string} name */
function onPath(name) {
  const candidates = (process.env.PATH ?? "").split(delimiter).map((entry) => join(entry, name));
  const found = candidates.find((path) => existsSync(path));
  assert.ok(found, `${name} is not on PATH`);
  return found;
}

/** The system's Chromium, or with PYSTACK_BROWSER=firefox its Firefox, headless. */
export function launchBrowser() {
  if (process.env.PYSTACK_BROWSER === "firefox") {
    return firefox.launch({ channel: "moz-firefox", executablePath: onPath("firefox-esr") });
  }
  const args = ["--disable-gpu", "--disable-lcd-text", "--disable-quic"];
  return chromium.launch({ executablePath: onPath("chromium"), args });
}
