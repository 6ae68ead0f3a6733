import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { get } from "node:http";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Pool, Session } from "gojail";

import { all, closing, directory, eventually, runs, sh, uniqueSeconds } from "./support.mjs";

test("files go in and out, and come back as a patch", async (t) => {
  const dir = directory(t, { "a.txt": "one\n" });
  const session = closing(t, new Session({ volume: `${dir}:/work:cow`, workdir: "/work" }));
  await session.writeFile("bin/add", "#!/bin/sh\necho two >> a.txt", { executable: true });
  assert.deepEqual((await session.run(["bin/add"])).newChanges, [{ path: "/work/a.txt", kind: "modified" }]);
  await assert.rejects(session.readFile("missing"), { name: "JobError", message: /no such file/ });
  await assert.rejects(session.writeFile("/usr/x", ""), /writable mount/);
  assert.equal(String(await session.readFile("a.txt")), "one\ntwo\n");
  execFileSync("git", ["apply"], { cwd: dir, input: (await session.diff())["/work"] });
  assert.equal(readFileSync(`${dir}/a.txt`, "utf8"), "one\ntwo\n");
});

test("steps run in order, and the next result tells what an abort has cost", async (t) => {
  const session = closing(t, new Session({ timeout: 0 }));
  const steps = await Promise.all(["x = 6", "x *= 7", "x"].map((code) => session.run(code)));
  assert.equal(steps[2].value, "42");
  for (const [before, isLost] of [
    ["", false],
    ["signal.signal(2, signal.SIG_IGN); ", true],
  ]) {
    const control = new AbortController();
    const options = { signal: control.signal, onOutput: () => control.abort() };
    await assert.rejects(session.run(`import signal, time; ${before}print(flush=True); time.sleep(100)`, options));
    await session.writeFile("kept", "");
    const after = await session.run("x");
    assert.deepEqual([after.sessionLost, after.ok], [isLost, !isLost]);
  }
  assert(!(await session.run("1")).sessionLost);
});

test("a background server is reached, read and killed", async (t) => {
  const session = closing(t, new Session({ publish: 8000 }));
  const server = await session.start(["python3", "-m", "http.server", "8000"], { background: true });
  for await (const { text } of server) if (text.includes("Serving")) break;
  await session.writeFile("page", "up");
  const [response] = await once(get(`http://127.0.0.1:${server.ports[8000]}/page`), "response");
  assert.equal(String(await all(response)), "up");
  assert.equal((await server.kill()).status, "canceled");
  const left = session.run(["sleep", "100"], { background: true });
  await session.close();
  assert.equal((await left).status, "canceled");
});

test("forks run side by side, and close in any order", async (t) => {
  const [session, seconds] = [closing(t, new Session({ timeout: 0 })), uniqueSeconds()];
  assert((await closing(t, await session.fork()).run(["true"])).ok);
  session.run(sh("echo first > n"), { env: { A: "a" } });
  const [one, two] = [closing(t, await session.fork()), closing(t, await session.fork())];
  const slow = one.run(["sleep", seconds]);
  await eventually(() => runs(seconds));
  assert.equal((await two.run(sh("echo $A >> n; cat n"))).stdout, "first\na\n");
  assert.equal(String(await session.readFile("n")), "first\n");
  await one.close({ cancel: true });
  assert.deepEqual([runs(seconds), (await slow).status], [false, "canceled"]);
  await session.close();
  await assert.rejects(session.run("1"), /closed/);
  assert((await two.run(["true"])).ok);
});

test("a callback gets exact bytes, and kills its job by throwing", async (t) => {
  const [pool, seen] = [closing(t, new Pool({ timeout: 0 })), []];
  await pool.run(sh("printf '\\377' >&2"), { onOutput: (output) => seen.push(output) });
  assert.deepEqual(seen, [{ stream: "stderr", text: "\ufffd", data: Buffer.from([255]) }]);
  await assert.rejects(pool.run(sh("echo; sleep 100"), { onOutput: () => assert.fail("mine") }), /mine/);
  const refused = await pool.start({ cod: "1" });
  assert.deepEqual([await all(refused), (await refused.wait()).status], [[], "error"]);
});

test("a slow loop gets all of the output, and never delays a deadline", async (t) => {
  const pool = closing(t, new Pool({ timeout: 0, maxOutput: 1000 }));
  const running = await pool.start(sh(`yes ${"x".repeat(200)} | head -c 50m`));
  let size = 0;
  for await (const { data } of running) {
    if (size === 0) await sleep(1000);
    size += data.length;
  }
  assert.deepEqual([size, running.dropped], [50 << 20, 0]);

  const mark = uniqueSeconds();
  const endless = await pool.start(["yes", mark], { timeout: 1000 });
  for await (const { text } of endless) {
    assert(text.startsWith(mark));
    await eventually(() => !runs(mark));
    break;
  }
  assert.equal((await endless.wait()).status, "timeout");
});

test("unread output holds up no other step", async (t) => {
  const session = closing(t, new Session({ timeout: 0 }));
  const flood = await session.start(sh(`yes ${"x".repeat(200)} | head -c 30m; touch done`), { background: true });
  let size = 0;
  for await (const { data } of flood) {
    if (size === 0) await session.run(sh("until [ -e done ]; do sleep 0.01; done"));
    size += data.length;
  }
  assert(flood.dropped > 0);
  assert.equal(size + flood.dropped, 30 << 20);
});
