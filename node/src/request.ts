// A job to the fields of a batch request.

import { flagName, given, isLimit, type Job, type JobOptions, spell } from "./options";

export interface Request extends Pick<JobOptions, "onOutput" | "signal"> {
  /** The caller's own, which only the audit log gets. */
  id?: unknown;
  fields: Record<string, unknown>;
}

export function requestOf(job: Job, options: JobOptions, position?: number): Request {
  if (job === null || (typeof job !== "string" && typeof job !== "object")) {
    throw new TypeError(`a job is code (a string), a command (an array) or an object, not ${String(job)}`);
  }
  const own = typeof job === "string" ? { code: job } : Array.isArray(job) ? { command: job } : job;
  const request: Request = { id: position, fields: {} };
  const { fields } = request;
  const merge = (name: string, entries: [string, unknown][]): void => {
    fields[name] = { ...(fields[name] as object), ...Object.fromEntries(entries) };
  };
  for (const [name, value] of [...given<unknown>(options), ...given<unknown>(own)]) {
    if (name === "id" || name === "onOutput" || name === "signal") {
      Object.assign(request, { [name]: value });
    } else if (isLimit(name)) {
      merge("limits", [[flagName(name), spell(name, value)]]);
    } else if (name === "env" || name === "labels") {
      merge(name, entriesOf(name, value));
    } else if (name === "files") {
      merge(
        "files_base64",
        entriesOf(name, value).map(([path, content]) => [path, base64(content)]),
      );
    } else if (name === "stdin") {
      fields.stdin_base64 = base64(value);
    } else if (name === "cases" && Array.isArray(value)) {
      fields.cases = value.map(caseOf);
    } else if (name === "stopOnFailure") {
      fields.stop_on_failure = value;
    } else {
      fields[name] = name === "fetch" || name === "executable" ? [value].flat() : value;
    }
  }
  if (typeof request.id === "string" || Number.isFinite(request.id)) fields.audit_id ??= request.id;
  return request;
}

function caseOf(own: unknown): object {
  const spelled = entriesOf("a case", own).map(([name, value]) =>
    value instanceof Uint8Array ? [`${name}_base64`, base64(value)] : [name, value],
  );
  return Object.fromEntries(spelled) as object;
}

export function entriesOf(name: string, value: unknown): [string, unknown][] {
  if (typeof value !== "object" || value === null || Symbol.iterator in value) {
    throw new TypeError(`${name} must be a plain object, of names and values`);
  }
  return given(value);
}

const base64 = (content: unknown): string => Buffer.from(content as string).toString("base64");
