import assert from "node:assert/strict";
import { randomInt } from "node:crypto";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export const sh = (script) => ["sh", "-c", script];

/** An argument for sleep that marks its process, and outlasts the tests' patience. */
export const uniqueSeconds = () => `100.${randomInt(1e12)}`;

export function processesWith(word) {
  return readdirSync("/proc").filter((pid) => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, "utf8").split("\0").includes(word);
    } catch {
      return false;
    }
  });
}

export const runs = (word) => processesWith(word).length > 0;

export async function eventually(condition) {
  for (const deadline = Date.now() + 60_000; !condition(); await sleep(10))
    assert(Date.now() < deadline, "it never happened");
}

export function closing(t, client) {
  t.after(() => client.close({ cancel: true }));
  return client;
}

export function directory(t, files) {
  const dir = mkdtempSync(join(tmpdir(), "gojail-test-"));
  t.after(() => rmSync(dir, { recursive: true }));
  for (const [name, content] of Object.entries(files)) writeFileSync(join(dir, name), content);
  return dir;
}

export async function all(iterable) {
  const items = [];
  for await (const item of iterable) items.push(item);
  return items;
}
