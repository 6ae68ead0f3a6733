// Turns TypeScript into main.js, once for all cases. It checks no types.
const fs = require("node:fs");
const { stripTypeScriptTypes } = require("node:module");

if (!stripTypeScriptTypes) {
  console.error(`Node.js ${process.version} cannot strip types`);
  process.exit(127); // as for a compiler that is not there
}
const source = fs.readFileSync(process.argv[1], "utf8");
let complaint;
// The first keeps the lines where they are. The second knows enums, in the versions that have it.
for (const mode of ["strip", "transform"]) {
  try {
    fs.writeFileSync("main.js", stripTypeScriptTypes(source, { mode }));
    process.exit(0);
  } catch (error) {
    complaint ??= String(error.stack ?? error.message).split("\n    at ")[0];
  }
}
console.error(complaint.replace(/^:/, "main.ts:"));
process.exit(1);
