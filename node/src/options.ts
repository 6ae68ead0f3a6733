// The options, for the compiler and for editors. gojail itself judges their values.

import type { Output } from "./running";

/** Milliseconds, or text such as "2s". */
type Time = number | string;
/** Bytes, or text such as "256m". */
type Size = number | string;
type Many<T = string> = T | readonly T[];

export interface Limits {
  /** Milliseconds, or text such as "2s". 10 s by default; 0 is none. */
  timeout?: Time;
  cpuTime?: Time;
  /** Bytes, or text such as "1g". 256 MiB by default. */
  memory?: Size;
  maxOutput?: Size;
  pidsLimit?: number;
  cpus?: number;
  compileTimeout?: Time;
  compileMemory?: Size;
}

/** An input, and the output that it calls for. */
export interface Case {
  stdin?: string | Uint8Array;
  expected?: string | Uint8Array;
  name?: string;
}

interface Shared extends Limits {
  /** Its values never appear on a command line. */
  env?: Readonly<Record<string, string | undefined>>;
  labels?: Readonly<Record<string, string>>;
  workdir?: string;
}

/** What one job may set. Its limits can only be tighter than its pool's or session's. */
export interface JobOptions extends Shared {
  /** Of code: python by default. */
  language?: string;
  stdin?: string | Uint8Array;
  /** Names beneath /tmp; or, in a session, paths in any writable mount. */
  files?: Readonly<Record<string, string | Uint8Array>>;
  /** Those of the files that get mode 0755. */
  executable?: Many;
  /** Paths to return in the result's files. */
  fetch?: Many;
  /** Asks for the result's patches. */
  diff?: boolean;
  /** In a session: holds up no later step, and has no timeout but one of its own. */
  background?: boolean;
  /** Which of a reply's blocks are the program. */
  block?: "all" | "first" | "last";
  /** Judge the program. Each has a fresh jail. */
  cases?: readonly Case[];
  compare?: "tokens" | "exact" | `float:${string}`;
  /** Gets the paths of a case's input, output and expected output. It exits with 0 to accept, and 1 or 2 to reject. */
  checker?: { code: string; language?: string };
  stopOnFailure?: boolean;
  /** Python that judges Python code, from a second jail. */
  tests?: string;
  /** Gets all of the output as it is written. If it throws, the job is killed and fails with that. */
  onOutput?: (output: Output) => void;
  /** Kills the job, which then fails with the signal's reason. */
  signal?: AbortSignal;
}

/** A job with options of its own, which win over those of the call. */
export type JobFields = JobOptions & { id?: unknown } & (
    | { code: string }
    | { reply: string }
    | { command: readonly string[] }
  );

/** Code, a command with its arguments, or an object. */
export type Job = string | readonly string[] | JobFields;

/** The flags of `gojail batch`, in camel case. An array repeats its flag. */
export interface Flags extends Shared {
  /** By default the gojail in this package, or else the one on PATH. */
  binary?: string;
  python?: string;
  preload?: Many;
  tool?: Many;
  preset?: string;
  ulimit?: string;
  cold?: boolean;
  volume?: Many;
  tmpfs?: Many;
  envFile?: Many;
  output?: string;
  user?: string | number;
  allowHost?: Many;
  /** As "GET,HEAD https://example.org/docs/*". A host that has such a rule gets no other request. */
  allowUrl?: Many;
  /** As "TOKEN=api.example.org", for process.env.TOKEN. The jail gets a placeholder. */
  secret?: Many;
  addHost?: Many;
  publish?: Many<string | number>;
  allowEch?: boolean;
  upstreamProxy?: string;
  allowSyscall?: Many;
  seccomp?: string;
  traceDenied?: boolean;
  audit?: string;
  policy?: string;
  name?: string;
  rootfs?: string;
  image?: string;
  isolation?: string;
  kernel?: string;
  accel?: string;
  cgroupParent?: string;
  requireCgroups?: boolean;
  config?: string;
  maxSessions?: number;
  sessionIdle?: Time;
}

const LIMITS = ["timeout", "cpuTime", "memory", "maxOutput", "pidsLimit", "cpus", "compileTimeout", "compileMemory"];
const TIMES = ["timeout", "cpuTime", "sessionIdle", "compileTimeout"];
const ONLY_FOR_JOBS = ["language", "stdin", "files", "executable", "fetch", "diff", "background", "onOutput", "signal"];
ONLY_FOR_JOBS.push("block", "cases", "compare", "checker", "stopOnFailure", "tests");

/** @internal */
export const isLimit = (name: string): boolean => LIMITS.includes(name);

/** @internal */
export const flagName = (name: string): string => name.replace(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`);

/** @internal Returns a value as it would be typed after its flag. */
export function spell(name: string, value: unknown): string {
  if (typeof value !== "number") return String(value);
  const digits = value.toLocaleString("en-US", { useGrouping: false, maximumFractionDigits: 6 }); // never an exponent
  return TIMES.includes(name) ? `${digits}ms` : digits;
}

/** @internal Leaves out what is undefined or null. */
export function given<T>(options: Readonly<Record<string, T>> | object | undefined): [string, NonNullable<T>][] {
  return Object.entries(options ?? {}).filter(([, value]) => value != null) as [string, NonNullable<T>][];
}

/** @internal Limits go to the flags, where they can be raised as well as lowered. */
export function split(options: JobOptions & Flags): [JobOptions, Flags] {
  const those = (forJob: boolean): object =>
    Object.fromEntries(given(options).filter(([name]) => ONLY_FOR_JOBS.includes(name) === forJob));
  return [those(true), those(false)];
}
