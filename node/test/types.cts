import { Pool } from "gojail";

export const exitCode: Promise<number> = new Pool({ jobs: 2 }).run(["true"]).then((result) => result.exitCode);
