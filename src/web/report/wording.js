// Numbers and names as the page shows them.
/** @import { Measure } from "./profile.js" */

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
 * Halves go away from zero, also those that a sum has missed by a hair. formats/diff/wording.cpp rounds alike.
 * @param {number} size Not negative.
 * @param {number} digits
 */
export function fixed(size, digits) {
  return (Math.floor(size * 10 ** digits + 0.5 + 1e-4) / 10 ** digits).toFixed(digits);
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  const share = whole > 0 ? (100 * part) / whole : 0;
  return share > 0 && share < 0.05 ? "<0.1%" : `${fixed(share, 1)}%`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds >= 99.995) return `${withCommas(seconds)} s`;
  if (seconds >= 0.9995 || seconds === 0) return `${seconds.toFixed(2)} s`;
  if (seconds >= 0.01) return `${Math.round(seconds * 1e3)} ms`;
  return seconds >= 0.001 ? `${(seconds * 1e3).toFixed(1)} ms` : `${Math.round(seconds * 1e6)} µs`;
}

/** @param {number} nanoseconds */
export function timeText(nanoseconds) {
  return duration(nanoseconds / 1e9);
}

/**
 * As `size_text` in base/text.h.
 * @param {number} bytes
 */
export function sizeText(bytes) {
  if (bytes < 1024) return `${Math.round(bytes)} B`;
  const [size, unit] = bytes < 2 ** 20 ? [bytes / 1024, "KiB"] : [bytes / 2 ** 20, "MiB"];
  return `${size.toLocaleString("en-US", { minimumFractionDigits: 1, maximumFractionDigits: 1 })} ${unit}`;
}

/**
 * A weight in the unit that the user sees: seconds, bytes, samples, or that of another profiler's amounts.
 * @param {number} weight
 * @param {Measure} measure
 */
export function inUnits(weight, measure) {
  return weight / 10 ** (measure.kind === "amount" ? measure.decimals : measure.kind === "time" ? 9 : 0);
}

/**
 * A time or a size with its unit, or else a bare number.
 * @param {number} weight
 * @param {Measure} measure
 */
export function weightText(weight, measure) {
  if (measure.kind === "time") return timeText(weight);
  if (measure.kind === "bytes") return sizeText(weight);
  if (measure.kind !== "amount") return withCommas(weight);
  return inUnits(weight, measure).toLocaleString("en-US", { maximumFractionDigits: measure.decimals });
}

/**
 * What follows `weightText` to name another profiler's measure, such as " inuse_space (bytes)". Otherwise empty.
 * @param {Measure} measure
 */
export function measureSuffix(measure) {
  return measure.kind === "amount" && measure.name ? ` ${measure.name}` : "";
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
