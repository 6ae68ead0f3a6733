// Requests to a batch process, as promises.

import { setTimeout as sleep } from "node:timers/promises";

import { Call } from "./call";
import { CLOSED, GojailError } from "./errors";
import type { Flags } from "./options";
import { Process } from "./process";

// gojail reads further ahead than this, so a cancel always gets through.
const MAX_SENT = 512;
const MAX_SENT_CHARACTERS = 16 << 20;

export class Batch {
  readonly #process: Process;
  readonly #ended: Promise<void>;
  readonly #waiting = new Set<Call>();
  readonly #sent = new Map<number, Call>();
  readonly #load = { calls: 0, characters: 0 }; // of those sent that are not in the background
  #isClosed = false;
  #failure = "";

  constructor(flags: Flags) {
    this.#process = new Process(flags);
    this.#ended = this.#read();
    this.#advance();
  }

  submit(call: Call): void {
    if (this.#isClosed || this.#failure) throw new GojailError(this.#isClosed ? CLOSED : this.#failure);
    this.#waiting.add(call);
    call.watch(() => this.#kill(call));
    this.#advance();
  }

  /** Kills what a session has been asked to do. */
  clear(session: string): void {
    for (const call of [...this.#waiting, ...this.#sent.values()]) {
      if (call.session === session) this.#kill(call);
    }
  }

  /** Resolves when the process is gone. */
  close(cancel: boolean): Promise<void> {
    this.#isClosed = true;
    if (cancel) {
      this.#failure ||= CLOSED;
      this.#process.cancel();
    }
    this.#advance();
    return this.#ended;
  }

  #kill(call: Call): void {
    if (this.#waiting.delete(call)) {
      call.fail(new GojailError(CLOSED));
    } else if (this.#sent.has(call.number)) {
      this.#send(new Call({ fields: { cancel: call.number } }));
    }
    this.#advance();
  }

  #advance(): void {
    for (const call of this.#waiting) {
      if (this.#failure || this.#load.calls >= MAX_SENT || this.#load.characters >= MAX_SENT_CHARACTERS) break;
      this.#waiting.delete(call);
      this.#send(call);
    }
    // Until then, a signal may yet have a cancel to send.
    if (this.#isClosed && this.#waiting.size + this.#load.calls === 0) this.#process.endInput();
    this.#process.keepAlive(this.#isClosed || this.#sent.size > 0);
  }

  #send(call: Call): void {
    this.#sent.set(call.number, call);
    this.#count(call, 1);
    this.#process.send(call.takeLine());
  }

  #count(call: Call, sign: number): void {
    if (call.isInBackground) return;
    this.#load.calls += sign;
    this.#load.characters += sign * call.size;
  }

  async #read(): Promise<void> {
    try {
      for await (const line of this.#process.lines()) await this.#take(JSON.parse(line));
    } catch (error) {
      this.#failure ||= `cannot read an answer from gojail batch: ${String(error)}`;
      this.#process.cancel();
    }
    const account = await this.#process.ended;
    this.#failure ||= account;
    for (const call of [...this.#sent.values(), ...this.#waiting]) call.fail(new GojailError(this.#failure));
    this.#sent.clear();
    this.#waiting.clear();
  }

  async #take(raw: Record<string, unknown>): Promise<void> {
    const call = this.#sent.get(raw.id as number);
    if (!call) throw new Error("it has an id that was not sent");
    if ("event" in raw) {
      // All answers come this way, and the loop may be waiting for another.
      while (call.feed?.holdsUp && this.#sent.size === 1 && !this.#isClosed) await sleep(5);
      return call.hear(raw);
    }
    this.#sent.delete(call.number);
    this.#count(call, -1);
    call.answer(raw);
    this.#advance();
  }
}
