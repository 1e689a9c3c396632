import { expect, test } from "bun:test";
import * as fs from "node:fs";
import fc from "fast-check";
import { taskPath } from "../support/board.ts";
import { isRunning, message } from "../support/project.ts";
import { DONE, makeTeamRepo } from "../support/team.ts";

const SEED = Number(process.env.SEED ?? 16);

// Every fifth task adds to one line, which conflicts. Every seventh takes the next free slot, which merges cleanly and
// fails the check if two have taken the same.
const CHECK = `! grep -q '<<<<' shared && [ -z "$(cat slots/* | sort | uniq -d)" ]`;
const WORK = `echo $$ >>"$HOME/pids"
n=\${task#TASK-}
if git -C "$DECREE_CHECKOUT" log --format=%B | grep -qx "Decree-Task: $task"; then echo "$task again" >>"$HOME/faults"; fi
for needed in $(grep -o 'Needs [0-9]*' backlog/tasks/"task-$n - "* | cut -d' ' -f2); do
  [ -f "work/$needed" ] || echo "$task before $needed" >>"$HOME/faults"
done
mkdir -p work; echo "$task" >"work/$n"
if [ $((n % 5)) = 0 ]; then
  { tr ' ' '\\n' <shared; echo "t$n"; } | grep '^t[0-9]*$' | sort -u | paste -sd' ' - >"$HOME/shared-$$"; mv "$HOME/shared-$$" shared
fi
if [ $((n % 7)) = 0 ]; then rm -f "slots/$n"; last=$(cat slots/* | sort -n | tail -n 1); echo $((last + 1)) >"slots/$n"; fi
sleep 0.2
${DONE}`;

test.each([
  [60, "committed", ""],
  [16, "ignored", "backlog/"],
])(
  "8 workers are killed at random over %d tasks on a board that is %s: each lands once, on a green branch",
  async (count, _, ignored) => {
    const numbers = Array.from({ length: count }, (_, n) => n + 1);
    const picks = fc.sample(fc.noBias(fc.nat(1000)), { seed: SEED, numRuns: count });
    const tasks = numbers.map((n) => {
      const needed = n > 1 && picks[n - 1] % 3 === 0 ? 1 + (picks[n - 1] % (n - 1)) : undefined;
      return [n, needed ? { dependencies: `[${needed}]`, body: `Needs ${needed}` } : {}];
    });
    const project = makeTeamRepo(Object.fromEntries(tasks), WORK, {
      agent: message({ check: JSON.stringify(CHECK), max_retries: 100, review: false }),
      files: { ".gitignore": ignored, shared: "t0\n", "slots/0": "0\n" },
    });
    const start = () => project.start(["agent", "dev", "--jobs", "2"]);
    const runners = Array.from({ length: 4 }, start);
    const blows = fc.noBias(fc.tuple(fc.nat(3), fc.nat(2000), fc.constantFrom("SIGKILL", "SIGKILL", "SIGINT")));
    let kills = 0;
    for (const [victim, delay, signal] of fc.sample(blows, { seed: SEED, numRuns: count })) {
      await Bun.sleep(delay);
      if (project.landed().length === count) break;
      runners[victim].kill(signal);
      expect((await runners[victim].done).stderr).not.toContain("error");
      runners[victim] = start();
      kills++;
    }
    for (const runner of runners) runner.kill("SIGKILL");
    await Promise.all(runners.map(({ done }) => done));
    const last = await project.drain("--jobs", "8");
    expect(last).toMatchObject({ code: 0 });
    expect(kills).toBeGreaterThan(count / 10);

    expect(project.lines("../home/faults")).toEqual([]);
    expect(project.landed().sort()).toEqual(numbers.map((n) => `TASK-${n}`).sort());
    for (const n of numbers) expect(project.read(taskPath(n))).toContain("status: Done");
    expect(project.read("shared").trim().split(" ")).toHaveLength(1 + Math.floor(count / 5));
    expect([project.dirty(), project.inbox(), project.dead()]).toEqual([[], [], []]);
    const everyCommit = `git clone -q . ../clone && cd ../clone
for commit in $(git rev-list HEAD); do git checkout -q "$commit"; ${CHECK} || echo "red: $commit"; done`;
    expect((await project.sh(everyCommit)).output).toBe("");

    const worktrees = project
      .git("worktree", "list", "--porcelain")
      .flatMap((line) => /^worktree (.*)/.exec(line)?.[1] ?? []);
    expect((await project.run("prune", "--older-than", "30d")).code).toBe(0);
    expect(worktrees.filter((path) => fs.existsSync(path))).toEqual([project.dir]);
    expect(project.git("worktree", "list")).toHaveLength(1);
    expect(project.lines("../home/pids").filter(isRunning)).toEqual([]);
  },
  600_000,
);
