import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { GojailError, JobError, Pool, Result, run } from "gojail";

import { all, closing, eventually, processesWith, runs, sh, uniqueSeconds } from "./support.mjs";

test("code, commands, input and files", async () => {
  assert.equal((await run("print(6 * 7)")).stdout, "42\n");
  assert.equal((await run("console.log('é')", { language: "javascript" })).stdout, "é\n");
  const bytes = Buffer.from([0, 255]);
  const result = await run(sh("./copy"), {
    stdin: bytes,
    files: { copy: "#!/bin/sh\ntee out/a b" },
    executable: "copy",
    fetch: "b",
  });
  assert.deepEqual([result.stdoutBytes, result.file("/tmp/out/a"), result.file("b")], [bytes, bytes, bytes]);
  assert(result.usage.wallMs > 0);
  assert.deepEqual(new Result(JSON.parse(JSON.stringify(result))), result);
});

test("a job that fails is a result", async () => {
  const result = await run(sh("printf '\\033[2J' >&2; sleep 100"), { timeout: 500.5 });
  assert.deepEqual([result.status, result.exitCode, result.ok], ["timeout", 124, false]);
  assert.throws(
    () => result.check(),
    (error) => error instanceof JobError && error.result === result && /^\\x1b\[2J\n.*500\.5ms/.test(error.message),
  );
});

test("mistakes are named", async (t) => {
  await assert.rejects(run("1", { memry: 1 }), { name: "GojailError", message: /--memry.*--memory/s });
  await assert.rejects(run("1", { binary: "/nowhere" }), /cannot start \/nowhere/);
  await assert.rejects(run(undefined), /a job is code/);
  await assert.rejects(run("1", { env: ["A=b"] }), /env must be a plain object/);
  const pool = closing(t, new Pool());
  const jobs = [{ cod: "1" }, "#".repeat(33 << 20), { code: "1", timeout: "1h" }, "pass"];
  const messages = (await all(pool.map(jobs))).map((result) => result.message);
  [/^the field "cod"/, /32 MiB/, /timeout/, /^$/].forEach((pattern, i) => assert.match(messages[i], pattern));
});

test("a variable's value is on no command line, and does not act on gojail", async (t) => {
  const name = uniqueSeconds();
  const env = { PATH: "/bin:/hunter2", B: "hunter2 \"'\n#", C: "it's $A", UNSET: undefined };
  const pool = closing(t, new Pool({ name, env }));
  const { stdout } = await pool.run("import json, os; print(json.dumps(dict(os.environ)))", { env: { D: "job" } });
  const { PATH, B, C, D, UNSET } = JSON.parse(stdout);
  assert.deepEqual({ PATH, B, C, D, UNSET }, { ...env, D: "job" });
  const [pid] = processesWith(`--name=${name}`);
  assert.doesNotMatch(readFileSync(`/proc/${pid}/cmdline`, "utf8"), /hunter2/);
});

test("map keeps order and ids, takes little, and loses no result to a failing source", async (t) => {
  const pool = closing(t, new Pool({ jobs: 2, timeout: 0 }));
  const inOrder = await all(pool.map([sh("sleep 0.2; echo 0"), "print(1)", { id: "own", code: "print(2)" }]));
  assert.deepEqual(
    inOrder.map((result) => `${result.id}:${result.stdout}`),
    ["0:0\n", "1:1\n", "own:2\n"],
  );

  const seconds = uniqueSeconds();
  let taken = 0;
  function* endless() {
    for (;;) yield taken++ ? "pass" : ["sleep", seconds];
  }
  for await (const result of pool.map(endless(), { ordered: false, window: 5 })) if (result.id >= 50) break;
  assert(taken <= 56);
  await eventually(() => !runs(seconds));

  const ids = [];
  await assert.rejects(async () => {
    for await (const result of pool.map(["pass", "pass", null])) ids.push(result.id);
  }, TypeError);
  assert.deepEqual(ids, [0, 1]);
});

test("a signal kills its job, even behind more than gojail reads ahead", async (t) => {
  const pool = closing(t, new Pool({ jobs: 1, timeout: 0 }));
  const [seconds, first, rest] = [uniqueSeconds(), new AbortController(), new AbortController()];
  const job = pool.run(["sleep", seconds], { signal: first.signal });
  const queued = Promise.allSettled(
    Array.from({ length: 2000 }, () => pool.run(["sleep", "100"], { signal: rest.signal })),
  );
  await eventually(() => runs(seconds));
  first.abort();
  await assert.rejects(job, { name: "AbortError" });
  assert(!runs(seconds));
  rest.abort("enough");
  assert((await queued).every(({ reason }) => reason === "enough"));
  await assert.rejects(pool.run("1", { signal: first.signal }), { name: "AbortError" });
  await assert.rejects(run(["sleep", "100"], { signal: AbortSignal.timeout(50) }), { name: "TimeoutError" });
  assert((await pool.run("1")).ok);
});

test("close waits for the jobs, or kills them", async () => {
  const [patient, hasty, seconds] = [new Pool({ jobs: 1 }), new Pool({ timeout: 0 }), uniqueSeconds()];
  const jobs = [patient.run(["sleep", "0.1"]), patient.run("1"), hasty.run(["sleep", seconds])];
  await eventually(() => runs(seconds));
  await Promise.all([patient.close(), hasty[Symbol.asyncDispose]()]);
  assert(!runs(seconds));
  assert.deepEqual(
    (await Promise.all(jobs)).map((result) => result.status),
    ["exited", "exited", "canceled"],
  );
  await assert.rejects(patient.run("1"), /closed/);
});

test("a dead gojail fails every job", async (t) => {
  const name = uniqueSeconds();
  const pool = closing(t, new Pool({ name, jobs: 1, timeout: 0 }));
  const jobs = Promise.allSettled([1, 2, 3].map(() => pool.run(["sleep", name])));
  await eventually(() => runs(name));
  const children = readFileSync(`/proc/self/task/${process.pid}/children`, "utf8").split(" ");
  process.kill(Number(processesWith(`--name=${name}`).find((pid) => children.includes(pid))), "SIGKILL");
  assert((await jobs).every(({ reason }) => reason instanceof GojailError && /SIGKILL/.test(reason.message)));
  await assert.rejects(pool.run("1"), /SIGKILL/);
});

for (const ending of ["SIGKILL", "SIGINT", "its own end"]) {
  test(`no jail outlives its host: ${ending}`, async () => {
    const mark = uniqueSeconds();
    const script = `
      const session = new (require("gojail").Session)({ name: process.env.MARK });
      session.run(["sh", "-c", "sleep $MARK &"], { env: { MARK: process.env.MARK } }).then(() => process.stdin.resume());`;
    const host = spawn(process.execPath, ["-e", script], {
      env: { ...process.env, MARK: mark },
      stdio: ["pipe", "ignore", "inherit"],
    });
    await eventually(() => runs(mark));
    if (ending.startsWith("SIG")) host.kill(ending);
    else host.stdin.end();
    await once(host, "exit");
    await eventually(() => !runs(mark) && !runs(`--name=${mark}`));
  });
}

test("cases and tests give a verdict", async () => {
  const bytes = Uint8Array.of(255);
  const cases = [{ stdin: bytes, expected: bytes }, { stdin: "a", expected: "b", name: "second" }, { expected: "" }];
  const judged = await run(["cat"], { cases, stopOnFailure: true });
  assert.deepEqual([judged.verdict, judged.passed, judged.ok], ["wrong_answer", 1, false]);
  assert.deepEqual(
    judged.cases.map((each) => each.name + each.verdict),
    ["accepted", "secondwrong_answer", "skipped"],
  );
  const reply = "```py\nx = 1\n```\n```py\nx = 2\n```";
  assert.equal((await run({ id: "own", reply }, { block: "first", tests: "assert x == 1" })).verdict, "accepted");
  const broken = await run("int main( {", { language: "c", compileTimeout: 60_000 });
  assert.deepEqual([broken.status, broken.compile.exitCode], ["compile_error", 1]);
});

test("a secret and a URL rule", async () => {
  process.env.API_TOKEN = "canary-8841-value";
  const options = { secret: "API_TOKEN=a.test", allowUrl: ["GET,HEAD https://a.test/a/*"] };
  const result = await run(sh("echo $API_TOKEN; curl -s -X PUT https://a.test/a/b"), options);
  assert.match(result.stdout, /^gojail/);
  const [{ allowed, method, path }] = result.connections;
  assert.deepEqual([allowed, method, path], [false, "PUT", "/a/b"]);
});
