import { join } from "node:path";
import { compile } from "../../compile.ts";
import { type Bench, compare, makeFolder, type Row, ratioRow, time } from "../harness.ts";

const RUNS = 2000;
const ROUNDS = 101;

export async function measure(bench: Bench): Promise<Row[]> {
  const source = makeFolder(bench, { "empty.ts": "" });
  const empty = compile(join(source, "empty"), join(source, "empty.ts"));
  const migrations = Array.from({ length: RUNS }, (_, n) => [
    `.decree/migrations/${String(n + 1).padStart(4, "0")}-step.md`,
    `# Step ${n + 1}\n`,
  ]);
  const dir = makeFolder(bench, {
    ".decree/config.yml": "",
    ".decree/routines/develop.sh": "echo done\n",
    ...Object.fromEntries(migrations),
  });
  const decree = (args: string): number => time([bench.decree, ...args.split(" ")], dir);
  decree("process");

  const version = (): number => decree("--version");
  const startUp = await compare(ROUNDS, version, () => time([empty], dir));
  const rows = [ratioRow("`--version`", "a compiled empty Bun program", startUp, 2)];
  for (const args of ["status", "status --json", "log", "log 1000"]) {
    const times = await compare(ROUNDS, () => decree(args), version);
    rows.push(ratioRow(`\`${args}\` with 2,000 runs`, "`--version`", times, 3));
  }
  return rows;
}
