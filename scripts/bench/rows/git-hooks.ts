import { readdirSync } from "node:fs";
import { join } from "node:path";
import { SHIPPED } from "../../../src/project/routines/shipped.ts";
import { addFiles, type Bench, compare, makeFolder, type Row, ratioRow, time } from "../harness.ts";

const FILES = 20_000;
const fileName = (n: number): string => `src/module${n % 50}/part${n % 1000}/file${n}.txt`;
const HOOKS = "hooks:\n  beforeEach: git-baseline\n  afterEach: git-stash-changes\n";
/** Edits each of the files that its message names, and adds one beside it. */
const ROUTINE = 'for file in $files; do echo edited >>"$file"; echo "$message_id" >"$file.new"; done\n';

/** A first attempt, which pays for a baseline too: the tree has uncommitted work, and the attempt changes ten files. */
export async function measure(bench: Bench): Promise<Row[]> {
  const files = Array.from({ length: FILES }, (_, n) => [fileName(n), `line of file ${n}\n`.repeat(20)]);
  const scripts = [...SHIPPED].map(([name, { text }]) => [`.decree/routines/${name}`, text]);
  const own = { ".decree/routines/edit.sh": ROUTINE, ".decree/.gitignore": "inbox/\noutbox/\nruns/\n" };
  const dir = makeFolder(bench, { ...Object.fromEntries([...files, ...scripts]), ...own });
  // git rereads files that are as new as its index, which would slow the baseline and flatter the ratio.
  await Bun.sleep(1100);
  const commit = "git -c user.name=bench -c user.email=bench@example.com -c gc.auto=0 commit -qm start";
  time(["bash", "-ec", `git init -q; git add -A; ${commit}`], dir);
  addFiles(dir, { "notes.txt": "uncommitted\n" });

  let runs = 0;
  const processOne = (config: string): number => {
    const name = `${String(++runs).padStart(3, "0")}-edit`;
    // The two runs of a round change the same files.
    const edited = Array.from({ length: 5 }, (_, n) => fileName(Math.ceil(runs / 2) * 5 + n));
    const migration = `---\nroutine: edit\nfiles: ${edited.join(" ")}\n---\nEdit them.\n`;
    addFiles(dir, { ".decree/config.yml": config, [`.decree/migrations/${name}.md`]: migration });
    return time([bench.decree, "process"], dir);
  };
  const hookCost = (): number => processOne(HOOKS) - processOne("");
  const times = await compare(15, hookCost, () => time(["git", "status"], dir));
  const written = readdirSync(join(dir, ".decree/runs"), { recursive: true, encoding: "utf8" });
  const diffs = written.filter((path) => path.endsWith("changes.diff"));
  if (diffs.length !== runs / 2) throw new Error("each run with the hooks, and no other, should write changes.diff");
  return [ratioRow("the git hooks, per attempt, in a repo of 20,000 files", "`git status`", times, 5)];
}
