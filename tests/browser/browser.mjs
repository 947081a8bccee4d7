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

export const IS_FIREFOX = process.env.PYSTACK_BROWSER === "firefox";

/** The system's Chromium or Firefox, headless. Playwright after 1.64 sends a command that Debian's Firefox lacks. */
export function launchBrowser() {
  if (IS_FIREFOX) return firefox.launch({ channel: "moz-firefox", executablePath: onPath("firefox-esr") });
  const args = ["--disable-gpu", "--disable-lcd-text", "--disable-quic"];
  return chromium.launch({ executablePath: onPath("chromium"), args });
}
