import { join } from "node:path";
import { repoRoot } from "../../compile.ts";
import { type Bench, compare, makeFolder, msText, type Row, time } from "../harness.ts";

const LEAST_SPEED_UP = 20;

/**
 * Both are whole processes. The baseline is the CLI's own executable, without the Node script that npm puts before it.
 */
export async function measure(bench: Bench): Promise<Row[]> {
  const backlog: string = require(join(repoRoot, "node_modules/backlog.md/resolveBinary.cjs")).resolveBinaryPath();
  const rows: Row[] = [];
  for (const [count, rounds] of [
    [1000, 7],
    [10_000, 3],
  ] as const) {
    const dir = makeFolder(bench, { "agents/developer.md": "Do the task.\n" });
    time([process.execPath, join(repoRoot, "test/tools/make-backlog.ts"), dir, String(count)], dir);
    const [ours, theirs] = await compare(
      rounds,
      () => time([bench.decree, "agent", "developer", "--dry-run", "--json"], dir),
      () => time([backlog, "task", "list", "--ready", "--assignee", "@developer", "--json"], dir),
    );
    rows.push({
      job: `choosing a task among ${count.toLocaleString("en")}`,
      baseline: "`backlog task list`",
      ours: msText(ours),
      theirs: msText(theirs),
      result: `${(theirs / ours).toFixed(1)}x faster`,
      target: `≥ ${LEAST_SPEED_UP}x faster`,
      met: theirs / ours >= LEAST_SPEED_UP,
    });
  }
  return rows;
}
