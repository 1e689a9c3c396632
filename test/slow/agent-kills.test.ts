import { expect, test } from "bun:test";
import * as fs from "node:fs";
import fc from "fast-check";
import { makeBoardProject, setField, taskPath } from "../support/board.ts";
import { fakeAi } from "../support/fake-ai.ts";
import { message } from "../support/project.ts";

const TASKS = 40;
const MIGRATIONS = 20;
const KILLS = 90;

/** Notes an overlap if whoever last worked on `what` is still alive. */
const working = (what) => `mark="$HOME/working-${what}"
if [ -s "$mark" ] && ps -o stat= -p "$(cat "$mark")" | grep -qv Z; then echo "${what}" >>"$HOME/overlaps"; fi
echo $$ >"$mark"`;

test.each([
  ["take turns", false],
  ["run in parallel", true],
])(
  "two agents that %s and a `process` are killed at random: no task is worked twice at once, and none is lost",
  async (_, parallel) => {
    const numbers = Array.from({ length: TASKS }, (_, n) => n + 1);
    const tasks = numbers.map((n) => [n, { assignee: "[dev, qa]", dependencies: n % 4 === 0 ? `[${n - 1}]` : "[]" }]);
    const migrations = numbers.slice(0, MIGRATIONS).map((n) => [`${100 + n}.md`, message({ routine: "step" })]);
    const project = makeBoardProject(Object.fromEntries(tasks), {
      config: "max_retries: 100\n",
      routines: { step: `${working("tree")}\nsleep 0.05` },
      migrations: Object.fromEntries(migrations),
      files: { "agents/qa.md": message({ parallel }) },
    });
    const run = `${working("$task")}
if [ -z "\${DECREE_PARALLEL:-}" ]; then ${working("tree")}; fi
if cat .decree/runs/*/run.json 2>/dev/null | grep -q "\\"task\\": \\"$task\\""; then echo "$task again" >>"$HOME/overlaps"; fi
n=\${task#TASK-}
if [ $((n % 4)) = 0 ] && ! cat .decree/runs/*/run.json | grep -q "\\"TASK-$((n - 1))\\""; then echo "$task early" >>"$HOME/overlaps"; fi
sleep 0.05\n${setField("status", "Done")}\nsleep 0.05`;
    fakeAi(project, [{ run, text: "NO CHANGE NEEDED: only the board changes." }], "pi");

    const commands = [["agent", "dev"], ["agent", "qa"], ["process"]];
    const runners = commands.map((args) => project.start(args));
    const blows = fc.noBias(fc.tuple(fc.nat(2), fc.nat(150), fc.constantFrom("SIGKILL", "SIGKILL", "SIGINT")));
    for (const [victim, delay, signal] of fc.sample(blows, { seed: 7, numRuns: KILLS })) {
      await Bun.sleep(delay);
      runners[victim].kill(signal);
      expect((await runners[victim].done).stderr).not.toContain("error");
      runners[victim] = project.start(commands[victim]);
    }
    const isOver = () =>
      numbers.every((n) => project.read(taskPath(n)).includes("Done")) && project.inbox().length === 0;
    expect((await runners[2].done).code).toBe(0);
    while (!isOver()) await Bun.sleep(100);
    for (const runner of runners) runner.kill("SIGTERM");
    await Promise.all(runners.map(({ done }) => done));

    const records = project
      .runs()
      .filter((id) => project.exists(`.decree/runs/${id}/run.json`))
      .map(project.record);
    const worked = records.filter(({ task }) => task);
    expect(worked.map(({ task }) => task).sort()).toEqual(numbers.map((n) => `TASK-${n}`).sort());
    expect(new Set(worked.map(({ trigger }) => trigger)).size).toBe(2);
    expect(worked.some(({ attempts }) => attempts > 1)).toBe(true);
    expect(project.ledger()).toEqual(migrations.map(([name]) => name));
    expect(project.dead()).toEqual([]);
    const overlaps = `${project.home}/overlaps`;
    expect(fs.existsSync(overlaps) ? fs.readFileSync(overlaps, "utf8") : "").toBe("");
  },
  180_000,
);
