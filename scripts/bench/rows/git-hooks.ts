import { appendFileSync, existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { repoRoot } from "../../compile.ts";
import { type Bench, compare, makeFolder, type Row, ratioRow, time } from "../harness.ts";

const FILES = 20_000;
const fileName = (n: number): string => `src/module${n % 50}/part${n % 1000}/file${n}.txt`;

/** A first attempt, which pays for a baseline too: the tree has uncommitted work, and the attempt changes ten files. */
export async function measure(bench: Bench): Promise<Row[]> {
  const files = Array.from({ length: FILES }, (_, n) => [fileName(n), `line of file ${n}\n`.repeat(20)]);
  const dir = makeFolder(bench, Object.fromEntries(files));
  // git rereads files that are as new as its index, which would slow the baseline and flatter the ratio.
  await Bun.sleep(1100);
  const commit = "git -c user.name=bench -c user.email=bench@example.com -c gc.auto=0 commit -qm start";
  time(["bash", "-ec", `git init -q; git add -A; ${commit}`], dir);
  writeFileSync(join(dir, "notes.txt"), "uncommitted\n");

  let runs = 0;
  const attempt = (): number => {
    const id = `run-${++runs}`;
    const runDir = join(dir, ".decree/runs", id);
    const counts = { DECREE_ATTEMPT: "1", DECREE_MAX_RETRIES: "3", DECREE_ROUTINE_EXIT_CODE: "0" };
    const env = { ...process.env, ...counts, message_id: id, message_dir: runDir, DECREE_TURN: id };
    const hook = (name: string): number => time(["bash", join(repoRoot, "templates/routines", name)], dir, env);
    const before = hook("git-baseline.sh");
    for (let n = 0; n < 5; n++) {
      appendFileSync(join(dir, fileName(runs * 5 + n)), "edited\n");
      writeFileSync(join(dir, `${fileName(runs * 5 + n)}.new`), `${id}\n`);
    }
    const after = hook("git-stash-changes.sh");
    if (!existsSync(join(runDir, "changes.diff"))) throw new Error("the hooks wrote no changes.diff");
    return before + after;
  };
  const times = await compare(15, attempt, () => time(["git", "status"], dir));
  return [ratioRow("the git hooks, per attempt, in a repo of 20,000 files", "`git status`", times, 6)];
}
