import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { test } from "node:test";

import { Pool } from "gojail";

const require = createRequire(import.meta.url);
const root = dirname(require.resolve("gojail/package.json"));
const binary = join(root, "bin/gojail");

test("the package has no dependency, and is one module to import and require", () => {
  assert.equal(require("gojail").Pool, Pool);
  assert.equal(require("gojail/package.json").dependencies, undefined);
});

test("it has the version of its binary", () => {
  const [, version] = execFileSync(binary, ["version"], { encoding: "utf8" }).split(" ");
  assert.equal(require("gojail/package.json").version, version);
});

test("it has the licence of each module in its binary", () => {
  const modules = [...readFileSync(binary, "latin1").matchAll(/\ndep\t(\S+)\tv/g)].map((match) => match[1]);
  assert.notDeepEqual(modules, []);
  for (const module of ["go", ...modules]) {
    const entries = readdirSync(join(root, "licenses", module), { withFileTypes: true });
    assert(entries.some((entry) => entry.isFile()), module);
  }
});
