// Numbers and names as the page shows them.

/** @param {number} count */
export function withCommas(count) {
  return String(Math.round(count)).replace(/\B(?=(\d{3})+$)/g, ",");
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${withCommas(count)} ${noun}${Math.round(count) === 1 ? "" : "s"}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  const share = whole > 0 ? (100 * part) / whole : 0;
  return share > 0 && share < 0.05 ? "<0.1%" : `${share.toFixed(1)}%`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds >= 99.995) return `${withCommas(seconds)} s`;
  if (seconds >= 0.9995 || seconds === 0) return `${seconds.toFixed(2)} s`;
  if (seconds >= 0.01) return `${Math.round(seconds * 1e3)} ms`;
  return seconds >= 0.001 ? `${(seconds * 1e3).toFixed(1)} ms` : `${Math.round(seconds * 1e6)} µs`;
}

/**
 * Control characters, and those that reorder the text around them, become escapes such as `\x1b`.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(/[\p{Cc}\p{Cs}\u2028-\u202e\u2066-\u2069]/gu, (character) => {
    const code = character.charCodeAt(0);
    return code < 0x100 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u${code.toString(16)}`;
  });
}

/**
 * What tells a file from its namesakes in little room: its path inside its library, or else its last part.
 * @param {string} path
 */
export function shortPath(path) {
  const roots = /[/\\](?:site|dist)-packages(?=[/\\])|\/lib(?:64)?\/python3[\d.]*t?(?=\/)|\\Lib(?=\\)/g;
  const library = [...path.matchAll(roots)].at(-1);
  if (library) return path.slice(library.index + library[0].length + 1);
  return path
    .split(/[/\\]/)
    .slice(/[/\\]__init__\.py$/.test(path) ? -2 : -1)
    .join("/");
}
