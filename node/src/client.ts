import type { Call } from "./call";
import type { Job, JobOptions } from "./options";
import { type Request, requestOf } from "./request";
import type { Result } from "./result";
import { Feed, type Running } from "./running";

/** What Pool and Session share. One that has no job does not keep Node running. */
export abstract class Client implements AsyncDisposable {
  /** @internal */
  protected abstract submit(request: Request, feed?: Feed): Call;

  /** Waits for the jobs, or kills them, and resolves when no process of theirs is left. */
  abstract close(options?: { cancel?: boolean }): Promise<void>;

  /** Whatever the program does is reported in the Result. A GojailError means that gojail could not be used. */
  async run(job: Job, options: JobOptions = {}): Promise<Result> {
    return this.submit(requestOf(job, options)).result;
  }

  /** Resolves once the program runs, or has been refused. */
  async start(job: Job, options: JobOptions = {}): Promise<Running> {
    const feed = new Feed();
    await feed.follow(this.submit(requestOf(job, options), feed));
    return feed;
  }

  /** Kills the jobs: a block that is left has awaited those that it wants. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close({ cancel: true });
  }
}
