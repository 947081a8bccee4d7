// Cuts names that do not fit.

/**
 * The text with its middle left out, since long names mostly differ at their end.
 * @param {string} text
 * @param {number} length How many characters to keep.
 */
export function withoutMiddle(text, length) {
  if (text.length <= length) return text;
  const start = Math.floor(length * 0.4);
  // Half of a surrogate pair is no character.
  return `${text.slice(0, start)}…${text.slice(text.length - (length - start))}`.replace(/\p{Cs}/gu, "");
}
