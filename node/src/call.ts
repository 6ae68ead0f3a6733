import type { Request } from "./request";
import { bytesOf, Result } from "./result";
import type { Feed, Output } from "./running";

let lastNumber = 0;

/** A request on its way. */
export class Call {
  /** Settles once the job has ended, so that nothing of an aborted one is left. */
  readonly result: Promise<Result>;
  readonly number = ++lastNumber;
  readonly size: number;
  readonly session: unknown;
  readonly isInBackground: boolean;
  /** Sees the JSON first, and whether the caller will get an error instead. */
  onAnswer?: (raw: Record<string, unknown>, isUnseen: boolean) => void;
  kill = (): void => {};

  readonly #request: Omit<Request, "fields">;
  #line: string;
  #abandoned?: { reason: unknown };
  #resolve!: (result: Result) => void;
  #reject!: (reason: unknown) => void;

  constructor(
    { fields, ...request }: Request,
    readonly feed?: Feed,
  ) {
    request.signal?.throwIfAborted();
    const events = feed ? { stream: true, announce: true } : request.onOutput && { stream: true };
    // The id comes first, so that gojail finds it in a line that it refuses.
    this.#line = JSON.stringify({ id: this.number, ...fields, ...events }) + "\n";
    this.#request = request;
    this.size = this.#line.length;
    this.session = fields.session;
    this.isInBackground = fields.background === true;
    this.result = new Promise((resolve, reject) => ([this.#resolve, this.#reject] = [resolve, reject]));
  }

  takeLine(): string {
    const line = this.#line;
    this.#line = "";
    return line;
  }

  watch(kill: () => void): void {
    this.kill = kill;
    const { signal } = this.#request;
    if (!signal) return;
    const calls = callsOf(signal).add(this);
    const forget = (): boolean => calls.delete(this);
    this.result.then(forget, forget);
  }

  abandon(reason: unknown): void {
    if (this.#abandoned) return;
    this.#abandoned = { reason };
    this.kill();
  }

  hear(event: Record<string, unknown>): void {
    if (event.event === "started") this.feed?.start((event.ports ?? {}) as Record<number, number>);
    if (this.#abandoned || (event.event !== "stdout" && event.event !== "stderr")) return;
    const text = event.data as string;
    const output: Output = { stream: event.event, text, data: bytesOf(text, event.data_base64) };
    this.feed?.add(output);
    try {
      this.#request.onOutput?.(output);
    } catch (error) {
      this.abandon(error);
    }
  }

  answer({ line, ...raw }: Record<string, unknown>): void {
    raw.id = this.#request.id;
    if (line) raw.message = String(raw.message).replace(/^line \d+: /, ""); // The caller wrote no lines.
    this.onAnswer?.(raw, Boolean(this.#abandoned));
    if (this.#abandoned) this.#reject(this.#abandoned.reason);
    else this.#resolve(new Result(raw));
  }

  fail(error: Error): void {
    this.#reject(this.#abandoned ? this.#abandoned.reason : error);
  }
}

// One listener serves all of a signal's calls, since Node warns of more than ten.
const bySignal = new WeakMap<AbortSignal, Set<Call>>();

function callsOf(signal: AbortSignal): Set<Call> {
  const known = bySignal.get(signal);
  if (known) return known;
  const calls = new Set<Call>();
  bySignal.set(signal, calls);
  // The latest goes first, or it would take the place of an earlier one.
  signal.addEventListener("abort", () => [...calls].reverse().forEach((call) => call.abandon(signal.reason)));
  return calls;
}
