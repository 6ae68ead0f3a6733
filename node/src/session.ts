import { Batch } from "./batch";
import { Call } from "./call";
import { Client } from "./client";
import { CLOSED, GojailError } from "./errors";
import { type Flags, given, type JobOptions } from "./options";
import { type Request, requestOf } from "./request";
import type { Result } from "./result";
import type { Feed } from "./running";

const MAX_FORKS = 256;

type Abortable = Pick<JobOptions, "signal">;

/** A session and its forks, which share a batch. */
class Family {
  readonly open = new Set<Session>();
  forks = 0;

  constructor(readonly batch: Batch) {}
}

/**
 * One jail that lasts. It runs commands and code as steps, in order, and keeps their files.
 *
 * Python steps share an interpreter. The file methods, `diff` and `fork` fail with a JobError if they are refused.
 */
export class Session extends Client {
  readonly #family: Family;
  readonly #name: string;
  #unseenLoss?: string[];

  /** If gojail refuses the flags, the first step says so. */
  constructor(flags: Flags = {}) {
    super();
    // The owner ends a session, not an idle timer; and it has no use for a warm template.
    const own = { sessionIdle: "87600h", maxSessions: MAX_FORKS, ...Object.fromEntries(given(flags)) };
    this.#family =
      flags instanceof Family ? flags : new Family(new Batch({ ...own, jobs: MAX_FORKS, cold: true } as Flags));
    this.#name = flags instanceof Family ? `fork-${++flags.forks}` : "session";
    this.#family.open.add(this);
  }

  /** @internal */
  protected submit(request: Request, feed?: Feed, isErrand = false): Call {
    if (!this.#family.open.has(this)) throw new GojailError(CLOSED);
    const call = new Call({ ...request, fields: { ...request.fields, session: this.#name } }, feed);
    call.onAnswer = (raw, isUnseen): void => this.#carryLoss(raw, isUnseen || isErrand);
    this.#family.batch.submit(call);
    return call;
  }

  /** Has the next result tell of a loss that nobody will read in this one. */
  #carryLoss(raw: Record<string, unknown>, isUnseen: boolean): void {
    const warnings = [...(this.#unseenLoss ?? []), ...((raw.warnings ?? []) as string[])];
    if (this.#unseenLoss) Object.assign(raw, { session_lost: true, warnings });
    if (warnings.length === 0) warnings.push("the interpreter ended in a step that was aborted");
    this.#unseenLoss = isUnseen && raw.session_lost ? warnings : undefined;
  }

  #errand(fields: object, { signal }: Abortable): Promise<Result> {
    return this.submit(requestOf(fields as never, { signal }), undefined, true).result;
  }

  /** Reads a file from a tmpfs or a volume. A relative path is taken from the workdir. */
  async readFile(path: string, options: Abortable = {}): Promise<Buffer> {
    return (await this.#errand({ fetch: path }, options)).check().file(path);
  }

  /** Writes a file in a writable mount, and the directories on its way. */
  async writeFile(
    path: string,
    content: string | Uint8Array,
    options: Abortable & { executable?: boolean } = {},
  ): Promise<void> {
    const fields = { files: { [path]: content }, workdir: ".", executable: options.executable ? path : undefined };
    (await this.#errand(fields, options)).check();
  }

  /** Returns a patch for `git apply` of all changes to each cow volume, by its path in the jail. */
  async diff(options: Abortable = {}): Promise<Record<string, string>> {
    return (await this.#errand({ diff: true }, options)).check().patches;
  }

  /** Returns a new session with a copy of this one's files and env. Close both, in any order. */
  async fork(options: Abortable = {}): Promise<Session> {
    if (!this.#family.open.has(this)) throw new GojailError(CLOSED);
    const fork = new Session(this.#family as Flags);
    try {
      const result = await fork.#errand({ fork: this.#name }, options);
      if (!result.message.startsWith("there is no session")) result.check(); // Before its first step, a new one is a copy.
    } catch (error) {
      await fork.close({ cancel: true });
      throw error;
    }
    return fork;
  }

  /** Waits for the steps, or kills them, and resolves when the jail and all in it are gone. */
  async close({ cancel = false } = {}): Promise<void> {
    const { batch, open } = this.#family;
    open.delete(this);
    if (open.size === 0) return batch.close(cancel);
    if (cancel) batch.clear(this.#name);
    const closing = new Call({ fields: { session: this.#name, close: true } });
    try {
      batch.submit(closing);
      await closing.result;
    } catch {
      // It has ended with gojail.
    }
  }
}
