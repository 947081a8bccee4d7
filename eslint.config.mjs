import css from "@eslint/css";
import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";

export default defineConfig([
  {
    files: ["**/*.js", "**/*.mjs"],
    extends: [js.configs.recommended],
    rules: { eqeqeq: "error", "no-shadow": "error", "no-var": "error", "prefer-const": "error" },
  },
  {
    files: ["src/web/**/*.js"],
    languageOptions: { globals: globals.browser },
    rules: {
      "no-eval": "error",
      "no-new-func": "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: "Names from the target must stay text: use textContent.",
        })),
      ],
    },
  },
  {
    // The tests run in Node, and hand some of their functions to the browser.
    files: ["tests/browser/*.mjs", "bench/*.mjs", "tools/**/*.mjs"],
    languageOptions: { globals: { ...globals.node, ...globals.browser } },
  },
  { files: ["src/web/**/*.css"], language: "css/css", extends: [css.configs.recommended] },
]);
