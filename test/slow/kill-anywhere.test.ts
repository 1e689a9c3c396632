import { expect, test } from "bun:test";
import fc from "fast-check";
import { makeProject } from "../support/project.ts";

const KILLS = Number(process.env.DECREE_TEST_KILLS ?? 120);
const CHAIN = ["root", "a", "a.x", "b"];
const MIGRATIONS = 12;

// Each start says which step it is, and whether that very run had already been recorded.
const develop = `me=\${me:-root}
echo "$DECREE_MIGRATION $me $message_id" >> notes
[ ! -e "$message_dir/run.json" ] || echo "$message_id" >> ran-after-commit
echo "output of $message_id"
next() { printf -- '---\\nme: %s\\n---\\n' "$1" > ".decree/outbox/$1.md"; }
case $me in root) next b; next a ;; a) next a.x ;; esac`;

test("kill -9 at any instant loses nothing, keeps the order, and never repeats a recorded success", async () => {
  // How long after its first attempt starts each runner lives, in units of 20 microseconds.
  const lives = fc.sample(fc.integer({ min: 0, max: 800 }), { seed: 2027, numRuns: KILLS * 20 });
  const names = Array.from({ length: MIGRATIONS }, (_, n) => `${n + 10}.md`);
  for (let kills = 0; kills < KILLS; ) {
    const migrations = Object.fromEntries(names.map((name) => [name, name]));
    const project = makeProject({ config: "max_retries: 1000\n", routines: { develop }, migrations });
    for (;;) {
      const decree = project.start(["process"]);
      const life = lives.pop();
      // One in five is killed while it starts and recovers, the rest in mid-work.
      while (life % 5 !== 0 && decree.seen.stdout === "") await Bun.sleep(1);
      Bun.sleepSync(life / 50);
      decree.kill("SIGKILL");
      const { code, stderr } = await decree.done;
      expect(stderr).toBe("");
      if (code === 0) break;
      kills++;
    }
    const starts = project.lines("notes");
    const distinct = starts.filter((line, index) => line !== starts[index - 1]);
    expect(distinct.map((line) => line.split(" ", 2).join(" "))).toEqual(
      names.flatMap((name) => CHAIN.map((me) => `${name} ${me}`)),
    );
    expect([project.ledger(), project.lines("ran-after-commit"), project.inbox(), project.dead()]).toEqual([
      names,
      [],
      [],
      [],
    ]);
    for (const id of distinct.map((line) => line.split(" ")[2])) {
      const { outcome, attempts, attempt_log } = project.record(id);
      expect([
        outcome,
        project.read(`.decree/runs/${id}/${attempt_log.at(-1).log}`).includes(`output of ${id}`),
      ]).toEqual(["done", true]);
      expect(starts.filter((line) => line.endsWith(` ${id}`)).length).toBeLessThanOrEqual(attempts);
    }
  }
}, 600_000);
