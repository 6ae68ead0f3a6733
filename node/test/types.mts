import { type Output, type Result, run, Session } from "gojail";

export async function use(signal: AbortSignal): Promise<[Result, Buffer, Output[]]> {
  await using session = new Session({ volume: [".:/work:cow"], publish: 8000, timeout: "1m" });
  await using server = await session.start(["python3", "-m", "http.server"], { background: true, signal });
  const seen: Output[] = [];
  for await (const output of server) seen.push(output);
  // @ts-expect-error A step cannot add a volume.
  await session.run("1", { volume: "/" });
  return [await run({ code: "1", id: 1 }, { memory: "1g" }), await session.readFile("a"), seen];
}
