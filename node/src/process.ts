// A `gojail batch` process that cannot outlive this one: it watches both its stdout and our process id.

import { type ChildProcess, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { closeSync, existsSync, openSync, unlinkSync, writeFileSync } from "node:fs";
import type { Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { type Flags, flagName, given, spell } from "./options";
import { entriesOf } from "./request";

const KEPT_STDERR = 8 << 10;

export class Process {
  /** Its own account of why it has ended. */
  readonly ended: Promise<string>;
  readonly #child: ChildProcess;

  constructor(flags: Flags) {
    const bundled = join(__dirname, "../bin/gojail");
    const { binary, env, labels, ...rest } = flags;
    const program = binary ?? (existsSync(bundled) ? bundled : "gojail");
    const variables = passVariables(env);
    const args = [
      ...entriesOf("labels", labels ?? {}).map(([key, value]) => `--label=${key}=${String(value)}`),
      ...given(rest).flatMap(([name, values]) => [values].flat().map((v) => `--${flagName(name)}=${spell(name, v)}`)),
      ...Object.keys(variables.environment).map((name) => `--env=${name}`),
    ];
    const files = variables.file ? [namelessFile(variables.file)] : [];
    try {
      this.#child = spawn(program, ["batch", ...args, ...files.map(() => "--env-file=/dev/fd/3")], {
        stdio: ["pipe", "pipe", "pipe", ...files],
        env: { ...process.env, ...variables.environment, GOJAIL_PARENT_PID: String(process.pid) },
        detached: true, // Ctrl-C is for the caller to handle.
      });
    } finally {
      files.forEach((file) => closeSync(file));
    }
    this.#child.stdin?.on("error", () => {}); // It has died, and `ended` says why.
    this.ended = this.#account(program);
  }

  #account(program: string): Promise<string> {
    let said = "";
    this.#child.stderr?.setEncoding("utf8").on("data", (text: string) => (said = (said + text).slice(0, KEPT_STDERR)));
    return new Promise((resolve) => {
      this.#child.on("error", (error) => {
        resolve(`cannot start ${program} (${error.message}): put gojail on PATH, or give the option binary`);
      });
      this.#child.on("close", (code, signal) => {
        const words = said.replace(/^gojail: warning: .*\n/gm, "").trimEnd();
        resolve(signal ? `gojail batch was killed by ${signal}` : words || `gojail batch exited with code ${code}`);
      });
    });
  }

  send(line: string): void {
    this.#child.stdin?.write(line);
  }

  endInput(): void {
    this.#child.stdin?.end();
  }

  /** Makes the batch kill its jobs, answer them and exit. */
  cancel(): void {
    if (this.#child.pid) this.#child.kill();
  }

  /** Says whether Node must stay for it. */
  keepAlive(isAwaited: boolean): void {
    for (const handle of [this.#child, ...(this.#child.stdio ?? [])] as (Socket | null)[]) {
      handle?.[isAwaited ? "ref" : "unref"]();
    }
  }

  /** Yields each whole line of output. While the caller is busy, no more is read. */
  async *lines(): AsyncGenerator<string> {
    let start = "";
    for await (const chunk of (this.#child.stdout?.setEncoding("utf8") ?? []) as AsyncIterable<string>) {
      const lines = chunk.split("\n");
      lines[0] = start + lines[0];
      start = lines.pop() ?? "";
      yield* lines;
    }
  }
}

/** Every user can read a command line. A file is preferred to the environment, where PATH would act on gojail. */
function passVariables(env: unknown): { file: string; environment: Record<string, string> } {
  const passed = { file: "", environment: {} as Record<string, string> };
  for (const [name, given] of entriesOf("env", env ?? {})) {
    const value = String(given);
    const quote = ["'", '"'].find((mark) => !value.includes(mark));
    if (!name || name.includes("=") || (name + value).includes("\0")) {
      throw new TypeError(`env: ${JSON.stringify(name.split("=")[0])} has an empty name, = in its name, or a NUL byte`);
    } else if (quote && /^[\w.-]+$/.test(name) && !/[\p{C}\p{Zl}\p{Zp}]/u.test(value)) {
      passed.file += `${name}=${quote}${value}${quote}\n`;
    } else {
      passed.environment[name] = value;
    }
  }
  return passed;
}

/** Node's pipes are sockets, which cannot be opened by a path. */
function namelessFile(content: string): number {
  const path = join(existsSync("/dev/shm") ? "/dev/shm" : tmpdir(), `gojail-${randomUUID()}`);
  const file = openSync(path, "wx", 0o600);
  try {
    unlinkSync(path);
    writeFileSync(file, content);
    return file;
  } catch (error) {
    closeSync(file);
    throw error;
  }
}
