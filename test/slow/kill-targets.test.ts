import { expect, test } from "bun:test";
import fc from "fast-check";
import { makeProject, message } from "../support/project.ts";
import { forRoutine, makeRepo, passes } from "../support/repo.ts";

const numbered = (count, suffix = "") => Array.from({ length: count }, (_, n) => `${n + 10}${suffix}.md`);
const delaysUpTo = (ms, seed, count) =>
  fc.sample(fc.nat(ms * 10), { seed, numRuns: count, unbiased: true }).map((tenths) => tenths / 10);
const recordsOf = (project) =>
  project
    .runs()
    .filter((id) => project.exists(`.decree/runs/${id}/run.json`))
    .map(project.record);

/**
 * Starts `process` until it exits 0. While `delays` last, each start is killed that many milliseconds after it has
 * printed `cue`. Returns how many were killed.
 */
async function processUnderFire(project, cue, delays) {
  let kills = 0;
  for (let start = 0; start < delays.length + 3; start++) {
    const decree = project.start(["process"]);
    if (start < delays.length) {
      let ended = false;
      decree.done.then(() => {
        ended = true;
      });
      while (!ended && !decree.seen.stdout.includes(cue)) await Bun.sleep(1);
      Bun.sleepSync(delays[start]);
      decree.kill("SIGKILL");
    }
    const { code, output } = await decree.done;
    // Exit 1 is a dead letter, which a kill in a last attempt rightly makes.
    expect([0, 1, 137], output).toContain(code);
    if (code === 0) return kills;
    if (code === 137) kills++;
  }
  throw new Error(`process never got through:\n${(await project.run("process")).output}`);
}

/** Each migration is in the ledger once, and has one successful run, which its receipt names. */
function expectRecordedOnce(project, names) {
  expect(project.ledger()).toEqual(names);
  const done = recordsOf(project).filter(({ outcome, migration, message_id }) => {
    return outcome === "done" && migration && message_id.endsWith("-0");
  });
  expect(done.map(({ migration }) => migration).sort()).toEqual(names);
  expect(project.list(".decree/receipts")).toEqual(names.map((name) => `${name}.json`));
  for (const { migration, message_id } of done) {
    const receipt = JSON.parse(project.read(`.decree/receipts/${migration}.json`));
    expect(receipt).toMatchObject({ outcome: "done", run: message_id });
  }
}

test("kill -9 while a run of over a second is being synced to disk loses nothing and repeats no success", async () => {
  const develop = `me=\${me:-root}
echo "$DECREE_MIGRATION $me $message_id" >>notes
[ ! -e "$message_dir/run.json" ] || echo "$message_id" >>ran-after-record
sleep 1.05
[ $me != root ] || for next in a b; do printf -- '---\\nme: %s\\n---\\n' $next >.decree/outbox/$next.md; done
echo "ending $message_id"`;
  const names = numbered(3);
  // These mostly sleep, so several projects go side by side.
  const played = [1, 2, 3, 4, 5].map(async (seed) => {
    const migrations = Object.fromEntries(names.map((name) => [name, name]));
    const project = makeProject({ config: "max_retries: 1000\n", routines: { develop }, migrations });
    // The time that a sync takes differs widely between disks, and so does the reach of the delays.
    return { project, kills: await processUnderFire(project, "ending ", delaysUpTo(2 ** seed, seed, 12)) };
  });
  const results = await Promise.all(played);
  for (const { project } of results) {
    const steps = project.lines("notes").filter((line, index, all) => line !== all[index - 1]);
    expect(steps.map((line) => line.split(" ", 2).join(" "))).toEqual(
      names.flatMap((name) => ["root", "a", "b"].map((me) => `${name} ${me}`)),
    );
    expect([project.lines("ran-after-record"), project.inbox(), project.dead()]).toEqual([[], [], []]);
    expect(recordsOf(project).map(({ outcome }) => outcome)).toEqual(steps.map(() => "done"));
    expectRecordedOnce(project, names);
  }
  expect(results.reduce((sum, { kills }) => sum + kills, 0)).toBeGreaterThan(30);
}, 300_000);

test.each([1, 2])(
  "kill -9 around the last of %d attempts gives no extra attempt, one dead letter, and at most one alert",
  async (attempts) => {
    const develop = `echo "$message_id" >>starts
[ "$DECREE_ATTEMPT" = ${attempts} ]
echo "last attempt"
[ "\${doomed:-}" != true ]`;
    const [doomed, sound, names] = [numbered(12, "-doomed"), numbered(6, "-sound"), numbered(6)];
    let kills = 0;
    for (let round = 0; round < 8; round++) {
      const project = makeProject({
        config: `max_retries: ${attempts}\nhooks: {onDeadLetter: alert}\n`,
        routines: { develop, alert: 'echo "$message_id" >>alerts' },
        inbox: Object.fromEntries(
          [...doomed, ...sound].map((name) => [name, message({ doomed: doomed.includes(name) })]),
        ),
        migrations: Object.fromEntries(names.map((name) => [name, name])),
      });
      kills += await processUnderFire(project, "last attempt", delaysUpTo(8, attempts * 10 + round, 40));

      const records = recordsOf(project);
      const idsOf = (some) => some.map(({ message_id }) => message_id);
      const messages = records.filter(({ migration }) => !migration);
      const dead = idsOf(records.filter(({ outcome }) => outcome === "dead"));
      const nameOf = (id) => id.replace(/^D\d+-\d+-(.*)-0$/, "$1.md");
      expect(idsOf(messages).map(nameOf).sort()).toEqual([...doomed, ...sound].sort());
      expect(dead.map(nameOf)).toContainValues(doomed);
      const letters = idsOf(messages).filter((id) => dead.includes(id));
      expect([project.dead(), project.inbox()]).toEqual([letters.map((id) => `${id}.md`).sort(), []]);

      const [starts, alerts] = [project.lines("starts"), project.lines("alerts")];
      expect(starts.filter((id) => starts.filter((each) => each === id).length > attempts)).toEqual([]);
      expect(alerts).toEqual([...new Set(alerts)].filter((id) => dead.includes(id)));
      expect(alerts).not.toEqual([]);
      expectRecordedOnce(project, names);
    }
    expect(kills).toBeGreaterThan(30);
  },
  300_000,
);

test("kill -9 among snapshots, an AI call, a check and rollbacks spares the person's work and the records", async () => {
  const names = numbered(6);
  // Every other migration passes only in its last attempt, which begins with a rollback.
  const run = `echo "$DECREE_ATTEMPT" >>"work-$DECREE_MIGRATION"
case $DECREE_MIGRATION:$DECREE_ATTEMPT in ?[135].md:[12]) touch red ;; *) rm -f red ;; esac`;
  let kills = 0;
  for (let round = 0; round < 6; round++) {
    const project = makeRepo({
      migrations: Object.fromEntries(names.map((name) => [name, forRoutine("develop", name)])),
      files: { "edited.txt": "committed\n", "staged.txt": "committed\n", "deleted.txt": "committed\n" },
      turns: [passes({ run })],
      configure: (config) => `${config}check: test ! -e red\n`,
    });
    project.must(`echo mine >>staged.txt; git add staged.txt; echo more >>staged.txt
      echo mine >>edited.txt; rm deleted.txt; echo mine >untracked.txt; chmod 640 edited.txt`);
    const mine = () => project.must("git rev-parse HEAD; git diff --cached; git diff '*.txt'; ls -il *.txt; cat *.txt");
    const before = mine();
    kills += await processUnderFire(project, "(attempt ", delaysUpTo(150, 100 + round, 30));

    expect(mine()).toBe(before);
    expect([...names.map((name) => `work-${name}`), "red"].filter(project.exists)).toEqual(
      names.map((name) => `work-${name}`),
    );
    expect([project.inbox(), project.dead()]).toEqual([[], []]);
    // A lock file that a killed git had left would make one of these fail.
    project.must("git fsck --no-dangling; git stash -q; git stash pop -q --index");
    expectRecordedOnce(project, names);
  }
  expect(kills).toBeGreaterThan(20);
}, 300_000);
