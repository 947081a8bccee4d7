// The search of the report, the comparison and the SVG. It knows the patterns of `--focus`, which
// profile/transform/patterns.cpp defines, but ignores case.

/**
 * @typedef {object} Searchable
 * @property {string} name
 * @property {string} file For machine code without a source file, its module.
 * @property {number} line Of its definition, or 0.
 */

const LIBRARY_FOLDER = /^.*\/(?:(?:site|dist)-packages|lib(?:64)?\/python3[\d.]*(?:t|zip)?|python3\d*\/lib)\//;

/** @param {Searchable} func */
function namesOf(func) {
  const file = func.file.toLowerCase().replaceAll("\\", "/");
  const frozen = /^<frozen (.*)>$/.exec(file);
  // The import path, so that `lib` does not match every library.
  const module = frozen ? `${frozen[1].replaceAll(".", "/")}.py` : file.replace(LIBRARY_FOLDER, "");
  return { name: func.name.toLowerCase(), file, module, isOfLibrary: module !== file };
}

/** @typedef {ReturnType<typeof namesOf>} Names */

/**
 * Matches a text that the pattern matches, or whose part after one of the separators it does. Each piece between two
 * stars takes its first place for good, so that no pattern makes the search slow.
 * @param {string} pattern With `*` and `?`.
 * @param {string} separators A regular expression.
 */
function endGlob(pattern, separators) {
  const pieces = pattern.split("*").map((piece) => piece.replace(/[\\^$.+()[\]{}|]/g, "\\$&").replaceAll("?", "."));
  const middle = pieces.slice(1, -1).map((piece, at) => `(?=(.*?${piece}))(?:\\${at + 1})`);
  const last = pieces.length > 1 ? `.*${pieces.at(-1)}` : "";
  return new RegExp(`(?:^|${separators})${pieces[0]}${middle.join("")}${last}$`, "s");
}

/** @param {string} pattern */
function nameGlob(pattern) {
  return endGlob(pattern, "\\.|::");
}

/**
 * @param {string} pattern
 * @returns {(module: string, mayBeFolder: boolean) => boolean}
 */
function moduleTest(pattern) {
  // A function pattern with a trailing wildcard would match most folders too.
  if (pattern.endsWith("*") && !pattern.endsWith(".*")) return () => false;
  const path = pattern.replaceAll(".", "/");
  const [file, folder] = [endGlob(`${path}.py`, "/"), endGlob(`${path}/*`, "/")];
  return (module, mayBeFolder) => file.test(module) || (mayBeFolder && folder.test(module));
}

/**
 * @param {string} pattern
 * @param {Names[]} functions
 */
function focusMatches(pattern, functions) {
  const name = nameGlob(pattern);
  const isName = functions.some((names) => name.test(names.name));
  const path = endGlob(pattern.replaceAll("\\", "/"), "/");
  const namesFile = /[./\\<]/.test(pattern);
  const isInModule = moduleTest(pattern);
  const splits = [...pattern.matchAll(/\./g)].map(({ index }) => ({
    module: moduleTest(pattern.slice(0, index)),
    name: nameGlob(pattern.slice(index + 1)),
  }));
  return functions.map(
    (names) =>
      name.test(names.name) ||
      (names.file !== "" &&
        (((namesFile || !names.file.includes("/")) && path.test(names.file)) ||
          isInModule(names.module, !isName || names.isOfLibrary) ||
          (!isName && splits.some((split) => split.name.test(names.name) && split.module(names.module, true))))),
  );
}

/**
 * Tells which frames a query matches. A query is a pattern of `--focus`. If that matches nothing, it is words that
 * must each be in the name or the file, so that a frame's label and the start of a name find it too. `:9` at the end
 * chooses a line, and `|` separates alternatives.
 * @param {string} query
 * @param {Searchable[]} functions
 * @returns {(id: number, line: number) => boolean} For a frame of `functions[id]`.
 */
export function frameTest(query, functions) {
  const names = functions.map(namesOf);
  const alternatives = query.toLowerCase().split("|");
  const tests = alternatives.flatMap((alternative) => {
    const [, pattern, number] = /^(.*?)(?::(\d+)\)?)?$/s.exec(alternative.trim()) ?? [];
    if (!pattern) return [];
    let found = focusMatches(pattern, names);
    if (!found.includes(true)) {
      const words = pattern.replaceAll("\\", "/").match(/[^\s()]+/g) ?? [pattern];
      found = names.map(({ name, file }) =>
        words.every(
          (word) =>
            name.replaceAll("\\", "/").includes(word) ||
            file.includes(word) ||
            file.includes(word.replaceAll(".", "/")),
        ),
      );
    }
    return [{ found, wanted: number ? Number(number) : null }];
  });
  return (id, line) =>
    tests.some(
      ({ found, wanted }) => found[id] && (wanted === null || wanted === line || wanted === functions[id].line),
    );
}
