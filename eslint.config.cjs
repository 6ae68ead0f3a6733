// The rules come from beside eslint, so that linting needs no node_modules.
const besideESLint = require("node:module").createRequire(require("node:fs").realpathSync(process.argv[1]));
const typescript = ["**/*.{ts,mts,cts}"];

module.exports = [
  { ignores: ["dist", "node/dist"] },
  besideESLint("@eslint/js").configs.recommended,
  { languageOptions: { globals: besideESLint("globals").node } },
  ...besideESLint("typescript-eslint").configs.strict.map((config) => ({ ...config, files: typescript })),
  { files: ["node/src/**"], rules: { "@typescript-eslint/explicit-function-return-type": "error" } },
];
