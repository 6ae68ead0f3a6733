import type { Result } from "./result";

/** A piece of a stream. It splits no character, but may split a line. */
export interface Output {
  stream: "stdout" | "stderr";
  text: string;
  /** The exact bytes. In `text`, those that are not UTF-8 are replaced. */
  data: Buffer;
}

/**
 * A job that has been started. Iterate over it for its output; disposing of it kills it.
 *
 * Up to 8 MiB wait to be read. Past that, a slow loop holds up the program. If there is no loop, or
 * that would hold up other jobs too, the oldest output gives way and is counted in `dropped`.
 */
export interface Running extends AsyncIterable<Output>, AsyncDisposable {
  /** The host's port for each of the jail's that is published. */
  readonly ports: Record<number, number>;
  /** How many bytes of output were not read in time. */
  readonly dropped: number;
  /** Resolves when the job has ended. */
  wait(): Promise<Result>;
  /** Ends the job and all that it has started. Its result then has the status "canceled". */
  kill(): Promise<Result>;
}

const MAX_UNREAD = 8 << 20;
const OVERHEAD = 512; // of a piece, in memory

/** @internal */
export class Feed implements Running {
  ports: Record<number, number> = {};
  dropped = 0;
  #job!: { result: Promise<Result>; kill(): void };
  #unread: Output[] = [];
  #size = 0;
  #isRead = false; // by a loop, which is worth waiting for
  #hasStarted = false;
  #hasEnded = false;
  #waiters: (() => void)[] = [];

  /** Resolves once the program runs, or has been refused. */
  async follow(job: { result: Promise<Result>; kill(): void }): Promise<void> {
    this.#job = job;
    const end = (): void => {
      this.#hasEnded = true;
      this.#ring();
    };
    job.result.then(end, end);
    while (!this.#hasStarted && !this.#hasEnded) await this.#news();
    if (!this.#hasStarted) await job.result;
  }

  start(ports: Record<number, number>): void {
    [this.ports, this.#hasStarted] = [ports, true];
    this.#ring();
  }

  get holdsUp(): boolean {
    return this.#isRead && this.#size > MAX_UNREAD;
  }

  add(output: Output): void {
    while (this.#size > MAX_UNREAD) this.dropped += this.#take()?.data.length ?? 0;
    this.#unread.push(output);
    this.#size += output.data.length + OVERHEAD;
    this.#ring();
  }

  #take(): Output | undefined {
    const output = this.#unread.shift();
    if (output) this.#size -= output.data.length + OVERHEAD;
    return output;
  }

  #news(): Promise<void> {
    return new Promise((resolve) => this.#waiters.push(resolve));
  }

  #ring(): void {
    for (const wake of this.#waiters.splice(0)) wake();
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Output> {
    try {
      while (this.#unread.length > 0 || !this.#hasEnded) {
        this.#isRead = true;
        const output = this.#take();
        if (output) yield output;
        else await this.#news();
      }
    } finally {
      this.#isRead = false;
    }
    await this.#job.result;
  }

  wait(): Promise<Result> {
    this.#isRead = false;
    return this.#job.result;
  }

  kill(): Promise<Result> {
    this.#job.kill();
    return this.wait();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.kill().catch(() => {}); // It has ended in any case.
  }
}
