import { GojailError, printable } from "./errors";

/** What ended a run. Treat one that you do not know as a failure. */
export type Status =
  | "exited"
  | "signaled"
  | "timeout"
  | "cpu_limit"
  | "out_of_memory"
  | "denied"
  | "canceled"
  | "error"
  | "compile_error"
  | "skipped"
  | (string & {});

/** The outcome of cases or tests; empty without them. Treat one that you do not know as a failure. */
export type Verdict =
  | "accepted"
  | "wrong_answer"
  | "runtime_error"
  | "time_limit"
  | "memory_limit"
  | "output_limit"
  | "compile_error"
  | "inconclusive"
  | "skipped"
  | (string & {});

export interface Usage {
  setupMs: number;
  wallMs: number;
  cpuMs: number;
  peakMemoryBytes: number;
  cpuWaitMs: number;
}

/** A file that the program left in /tmp/out, with its path relative to that; or one that was fetched. */
export interface JailFile {
  path: string;
  content: Buffer;
}

/** A write to a cow volume. */
export interface Change {
  path: string;
  kind: "added" | "modified" | "deleted";
}

/** An attempt to reach a host through the proxy. */
export interface Connection {
  host: string;
  port: number;
  allowed: boolean;
  reason?: string;
  /** These three are for a host with a secret or a URL rule. */
  method?: string;
  path?: string;
  /** The names of those that were sent, with commas between them. */
  secret?: string;
}

/** The account of a run. A field that gojail's JSON lacks is empty. */
export class Result {
  /** The job's own, or its position in a map. */
  readonly id: unknown;
  readonly runId: string;
  readonly status: Status;
  readonly exitCode: number;
  readonly signal: string;
  readonly message: string;
  readonly hints: string[];
  readonly warnings: string[];
  readonly stdout: string;
  readonly stderr: string;
  readonly stdoutTruncated: boolean;
  readonly stderrTruncated: boolean;
  /** The repr of a Python step's final expression. */
  readonly value: string;
  /** Python's variables are gone. A warning says if the session's files are too. */
  readonly sessionLost: boolean;
  readonly usage: Usage;
  /** The mechanism behind each limit: cgroup2, cgroup1, fallback or none. */
  readonly enforcedBy: { memory: string; pids: string; cpu: string };
  readonly files: JailFile[];
  readonly changes: Change[];
  /** A step's own, where `changes` are all that its session has made. */
  readonly newChanges: Change[];
  /** For `git apply`, by each cow volume's path in the jail. */
  readonly patches: Record<string, string>;
  /** The host's port for each of the jail's that is published. */
  readonly ports: Record<number, number>;
  readonly connections: Connection[];
  readonly deniedSyscalls: string[];
  /** A timeout was the busy host's doing. */
  readonly starved: boolean;
  readonly verdict: Verdict;
  readonly passed: number;
  /** Of a case. */
  readonly name: string;
  readonly cases: Result[];
  /** The compiler's run, if the language has one. */
  readonly compile: Result | undefined;
  readonly #raw: Record<string, unknown>;

  /** Takes a parsed line of `gojail --json` or `gojail batch`. */
  constructor(raw: Record<string, unknown>) {
    const field = <T>(name: string, empty: T): T => (raw[name] as T | undefined) ?? empty;
    const usage = (name: string): number => field<Record<string, number>>("usage", {})[name] ?? 0;
    this.#raw = raw;
    this.id = raw.id;
    this.runId = field("run_id", "");
    this.status = field("status", "error");
    this.exitCode = field("exit_code", 0);
    this.signal = field("signal", "");
    this.message = field("message", "");
    this.hints = field("hints", []);
    this.warnings = field("warnings", []);
    this.stdout = field("stdout", "");
    this.stderr = field("stderr", "");
    this.stdoutTruncated = field("stdout_truncated", false);
    this.stderrTruncated = field("stderr_truncated", false);
    this.value = field("value", "");
    this.sessionLost = field("session_lost", false);
    this.usage = {
      setupMs: usage("setup_ms"),
      wallMs: usage("wall_ms"),
      cpuMs: usage("cpu_ms"),
      peakMemoryBytes: usage("peak_memory_bytes"),
      cpuWaitMs: usage("cpu_wait_ms"),
    };
    this.enforcedBy = field("enforced_by", { memory: "", pids: "", cpu: "" });
    this.files = field<{ path: string; content_base64?: string }[]>("files", []).map((file) => ({
      path: file.path,
      content: Buffer.from(file.content_base64 ?? "", "base64"),
    }));
    this.changes = field("changes", []);
    this.newChanges = field("new_changes", []);
    this.patches = field("patches", {});
    this.ports = field("ports", {});
    this.connections = field("connections", []);
    this.deniedSyscalls = field("denied_syscalls", []);
    this.starved = field("starved", false);
    this.verdict = field("verdict", "");
    this.passed = field("passed", 0);
    this.name = field("name", "");
    this.cases = field<Record<string, unknown>[]>("cases", []).map((each) => new Result(each));
    this.compile = raw.compile ? new Result(raw.compile as Record<string, unknown>) : undefined;
  }

  /** The JSON itself, with any fields that this version does not know. */
  get raw(): Record<string, unknown> {
    return this.#raw;
  }

  /** JSON.stringify gives gojail's own JSON, which the constructor takes back. */
  toJSON(): Record<string, unknown> {
    return this.#raw;
  }

  /** Whether the program exited by itself with code 0 and, if it was judged, was accepted. */
  get ok(): boolean {
    return this.status === "exited" && this.exitCode === 0 && ["", "accepted"].includes(this.verdict);
  }

  /** The exact bytes. In `stdout`, those that are not UTF-8 are replaced. */
  get stdoutBytes(): Buffer {
    return bytesOf(this.stdout, this.#raw.stdout_base64);
  }

  get stderrBytes(): Buffer {
    return bytesOf(this.stderr, this.#raw.stderr_base64);
  }

  /** Returns the content of a file that the program left in /tmp/out, or that was fetched. */
  file(path: string): Buffer {
    const found = this.files.find((file) => path === file.path || path === `/tmp/out/${file.path}`);
    if (found) return found.content;
    const names = JSON.stringify(this.files.slice(0, 20).map((file) => file.path));
    throw new GojailError(printable(`${path} is not among the files from /tmp/out or fetched: ${names}`));
  }

  /** Returns the end of stderr, what ended the run, and the hints: text for a person or a model. */
  explain(): string {
    const ending = this.message || `the program exited with code ${this.exitCode}`;
    return [this.stderr.slice(-4000).trimEnd(), ending, ...this.hints.map((hint) => `hint: ${hint}`)]
      .filter(Boolean)
      .join("\n");
  }

  /** Returns the result if it is ok, and otherwise throws a JobError. */
  check(): this {
    if (!this.ok) throw new JobError(this);
    return this;
  }
}

/** What `Result.check` throws. */
export class JobError extends GojailError {
  override name = "JobError";

  constructor(readonly result: Result) {
    super(printable(result.explain()));
  }
}

/** @internal */
export function bytesOf(text: string, base64: unknown): Buffer {
  return typeof base64 === "string" ? Buffer.from(base64, "base64") : Buffer.from(text);
}
