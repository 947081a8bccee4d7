// Skips work whose inputs are the same objects as the last time.

/** A function that tells whether an argument differs from that of its last call. */
export function changeDetector() {
  /** @type {unknown[] | undefined} */
  let last;
  return (/** @type {unknown[]} */ ...inputs) => {
    const hasChanged = !last || last.some((input, at) => input !== inputs[at]);
    last = inputs;
    return hasChanged;
  };
}

/**
 * A function that runs `compute` only when an argument has changed.
 * @template {unknown[]} Inputs
 * @template Result
 * @param {(...inputs: Inputs) => Result} compute
 * @returns {(...inputs: Inputs) => Result}
 */
export function memo(compute) {
  const hasChanged = changeDetector();
  /** @type {Result} */
  let result;
  return (...inputs) => (hasChanged(...inputs) ? (result = compute(...inputs)) : result);
}
