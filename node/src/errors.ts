/** gojail is missing, refused its flags, has died or was closed. A job that fails is a Result. */
export class GojailError extends Error {
  override name = "GojailError";
}

/** @internal */
export const CLOSED = "the pool or session is closed";

/** @internal Escapes what a terminal would obey, since stack traces and logs end up on one. */
export function printable(text: string): string {
  const escape = (control: string): string => `\\x${control.charCodeAt(0).toString(16).padStart(2, "0")}`;
  return text.replaceAll("\r\n", "\n").replace(/(?![\t\n])\p{Cc}/gu, escape);
}
