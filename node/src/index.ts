/**
 * Run untrusted code in a Linux jail.
 *
 *     const { stdout } = await run("print(6 * 7)");
 *
 * A `Pool` runs many jobs from a warm interpreter, and a `Session` is one jail for many steps.
 */
export { GojailError } from "./errors";
export type { Case, Flags, Job, JobFields, JobOptions, Limits } from "./options";
export { type MapOptions, Pool, run } from "./pool";
export {
  type Change,
  type Connection,
  type JailFile,
  JobError,
  Result,
  type Status,
  type Usage,
  type Verdict,
} from "./result";
export type { Output, Running } from "./running";
export { Session } from "./session";
