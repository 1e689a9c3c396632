import { join } from "node:path";
import { compile } from "../../compile.ts";
import { type Bench, compare, makeFolder, makeLargeRepo, type Row, ratioRow, time } from "../harness.ts";

const RUNS = 2000;
const ROUNDS = 101;

export async function measure(bench: Bench): Promise<Row[]> {
  const source = makeFolder(bench, { "empty.ts": "" });
  const empty = compile(join(source, "empty"), join(source, "empty.ts"));
  const version = (): number => time([bench.decree, "--version"], source);
  const startUp = await compare(ROUNDS, version, () => time([empty], source));
  const rows = [ratioRow("`--version`", "a compiled empty Bun program", startUp, 2)];

  // `status` must also look at every processed migration's file, in case it has been edited.
  const [migrations, messages] = [processed(bench, "migrations"), processed(bench, "inbox")];
  const repo = await makeLargeRepo(bench);
  for (const [args, dir, kind] of [
    ["status", migrations, "migrations"],
    ["status", messages, "inbox messages"],
    ["report", migrations, "migrations, all in the last day"],
    ["log", migrations, "migrations"],
    ["log 1000", migrations, "migrations"],
  ] as const) {
    const times = await compare(
      ROUNDS,
      () => time([bench.decree, ...args.split(" ")], dir),
      () => time(["git", "status"], repo),
    );
    rows.push(ratioRow(`\`${args}\` with 2,000 runs of ${kind}`, "`git status` in a repo of 20,000 files", times, 2));
  }
  return rows;
}

/** A project in which `process` has run every file of a full folder. */
function processed(bench: Bench, folder: string): string {
  const files = Array.from({ length: RUNS }, (_, n) => [
    `.decree/${folder}/${String(n + 1).padStart(4, "0")}-step.md`,
    `# Step ${n + 1}\n`,
  ]);
  const setUp = { ".decree/config.yml": "", ".decree/routines/develop.sh": "echo done\n" };
  const dir = makeFolder(bench, { ...setUp, ...Object.fromEntries(files) });
  time([bench.decree, "process"], dir);
  return dir;
}
