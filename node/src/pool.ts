import { availableParallelism } from "node:os";

import { Batch } from "./batch";
import { Call } from "./call";
import { Client } from "./client";
import { type Flags, type Job, type JobOptions, split } from "./options";
import { type Request, requestOf } from "./request";
import type { Result } from "./result";
import type { Feed } from "./running";

export interface MapOptions extends JobOptions {
  /** False yields the results as they end. */
  ordered?: boolean;
  /** The most jobs that are taken ahead of the results. */
  window?: number;
}

/** Runs many jobs, each in a fresh jail, and forks Python jobs from a warm interpreter. */
export class Pool extends Client {
  /** How many run at a time; by default, one for each processor. */
  readonly jobs: number;
  readonly #batch: Batch;

  /** If gojail refuses the flags, the first job says so. */
  constructor(flags: Flags & { jobs?: number } = {}) {
    super();
    this.jobs = flags.jobs ?? availableParallelism();
    this.#batch = new Batch({ ...flags, jobs: this.jobs } as Flags);
  }

  /** @internal */
  protected submit(request: Request, feed?: Feed): Call {
    const call = new Call(request, feed);
    this.#batch.submit(call);
    return call;
  }

  close({ cancel = false } = {}): Promise<void> {
    return this.#batch.close(cancel);
  }

  /** Yields one result for each job. The jobs may be endless; leaving the loop kills those that have been taken. */
  async *map(jobs: Iterable<Job> | AsyncIterable<Job>, options: MapOptions = {}): AsyncGenerator<Result> {
    // In order, finished results wait behind a slow job, which must not idle the others.
    const { ordered = true, window = 3 * this.jobs + (ordered ? 256 : 2), ...shared } = options;
    if (typeof jobs === "string") throw new TypeError("map takes a list or an iterator of jobs, not one string");
    if (!(window >= 1)) throw new RangeError(`window must be above 0, not ${window}`);
    const flight = new Flight(ordered);
    let failure: { error: unknown } | undefined; // of the source, which comes after the results so far
    const calls = async function* (pool: Pool): AsyncGenerator<Call> {
      let position = 0;
      try {
        for await (const job of jobs) yield pool.submit(requestOf(job, shared, position++));
      } catch (error) {
        failure = { error };
      }
    };
    try {
      for await (const call of calls(this)) {
        flight.add(call);
        while (flight.calls.size >= window || flight.next) yield await flight.take();
      }
      while (flight.calls.size > 0) yield await flight.take();
    } finally {
      for (const call of [...flight.calls].reverse()) call.kill();
    }
    if (failure) throw failure.error;
  }
}

/** The jobs that a map has taken and not yet given back. */
class Flight {
  readonly calls = new Set<Call>();
  readonly #ended = new Set<Call>();
  #wake = (): void => {};

  constructor(readonly isOrdered: boolean) {}

  add(call: Call): void {
    const end = (): void => {
      this.#ended.add(call);
      this.#wake();
    };
    this.calls.add(call);
    call.result.then(end, end);
  }

  get next(): Call | undefined {
    const [first] = this.isOrdered ? this.calls : this.#ended;
    return first && this.#ended.has(first) ? first : undefined;
  }

  async take(): Promise<Result> {
    let call: Call | undefined;
    while (!(call = this.next)) await new Promise<void>((resolve) => (this.#wake = resolve));
    this.calls.delete(call);
    this.#ended.delete(call);
    return call.result;
  }
}

/** Runs code (a string) or a command (an array) in a fresh jail. It takes a job's options and gojail's flags. */
export async function run(job: Job, options: JobOptions & Flags = {}): Promise<Result> {
  const [own, flags] = split(options);
  const pool = new Pool({ cold: true, ...flags, jobs: 1 }); // A warm interpreter pays only from the second job.
  try {
    return await pool.run(job, own);
  } finally {
    await pool.close();
  }
}
