import css from "@eslint/css";
import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";

export default defineConfig([
  {
    files: ["**/*.js"],
    extends: [js.configs.recommended],
    // Classic scripts share one scope. Each declares its interface in `exported` and `global`.
    languageOptions: { sourceType: "script", globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "no-eval": "error",
      "no-restricted-globals": [
        "error",
        { name: "fetch", message: "Browsers block it for file: URLs." },
        { name: "XMLHttpRequest", message: "Browsers block it for file: URLs." },
      ],
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: "Transcripts are text, never markup. Use textContent.",
        })),
      ],
      "no-var": "error",
      "prefer-const": "error",
      strict: ["error", "global"],
    },
  },
  {
    files: ["**/*.css"],
    plugins: { css },
    language: "css/css",
    extends: ["css/recommended"],
    // A browser without one of these two properties ignores it, and the page still works.
    rules: {
      "css/use-baseline": ["error", { allowProperties: ["content-visibility", "resize"] }],
    },
  },
]);
