// Runs a command under tmux, and draws its screen as a web page.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";

const PALETTE = ["#4b5563", "#ff8d84", "#86d0a2", "#e8b561", "#7fb8ff", "#e879f9", "#5fd4d8", "#e9edf2"];
const BACKGROUND = "#191d24";
const ESCAPE = String.fromCharCode(27);

/**
 * The screen, with its escape codes, once it shows what is awaited.
 * @param {{ folder: string, columns: number, rows: number, command: string, until: RegExp }} options
 */
export async function captureScreen({ folder, columns, rows, command, until }) {
  const env = { ...process.env, LANG: "C.UTF-8", NO_COLOR: undefined };
  /** @param {string[]} words */
  const tmux = (...words) =>
    execFileSync("tmux", ["-u", "-f", "/dev/null", "-S", join(folder, "tmux"), ...words], { env, encoding: "utf8" });
  tmux("new-session", "-d", "-c", folder, "-x", String(columns), "-y", String(rows), `${command}; sleep 60`);
  try {
    for (let tries = 0; tries < 300; ++tries) {
      if (until.test(tmux("capture-pane", "-p"))) return tmux("capture-pane", "-p", "-e", "-N").trimEnd();
      await setTimeout(100);
    }
    throw new Error(`${command} never showed ${until}:\n${tmux("capture-pane", "-p")}`);
  } finally {
    tmux("kill-server");
  }
}

/**
 * @param {string} screen
 * @param {number} columns
 */
export function screenAsHtml(screen, columns) {
  const plain = { color: PALETTE[7], bold: false, faint: false, reverse: false };
  let look = { ...plain };
  const spans = screen.split(`${ESCAPE}[`).map((part, index) => {
    const codes = index > 0 ? part.slice(0, part.indexOf("m") + 1) : "";
    for (const code of codes ? codes.slice(0, -1).split(";").map(Number) : []) {
      if (code === 0) look = { ...plain };
      if (code === 1 || code === 22) look.bold = code === 1;
      if (code === 2 || code === 22) look.faint = code === 2;
      if (code === 7 || code === 27) look.reverse = code === 7;
      if (code >= 30 && code <= 39) look.color = PALETTE[code - 30] ?? plain.color;
    }
    const colors = look.reverse ? `color:${BACKGROUND};background:${look.color}` : `color:${look.color}`;
    const text = part.slice(codes.length).replaceAll("&", "&amp;").replaceAll("<", "&lt;");
    return `<span style="${colors};font-weight:${look.bold ? 700 : 400};opacity:${look.faint ? 0.6 : 1}">${text}</span>`;
  });
  const style = `width:${columns}ch;margin:0;padding:14px 18px;background:${BACKGROUND};font:14px/1.35 monospace`;
  return `<pre style="${style}">${spans.join("")}</pre>`;
}
