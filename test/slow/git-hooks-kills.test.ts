import { expect, test } from "bun:test";
import fc from "fast-check";
import { hooksFor, makeHookProject } from "../support/git-hooks.ts";

const names = Array.from({ length: 12 }, (_, n) => `dir${n % 3}/file${n}`);
const filled = (text) => Object.fromEntries(names.map((name) => [name, text]));

/** Runs a hook, with SIGKILL for it and its git after `delay` ms. Resolves to whether that cut it short. */
async function killedAfter(delay, project, hook, variables) {
  const env = { ...project.env, ...variables };
  const options = { cwd: project.dir, env, detached: true, stdio: ["ignore", "ignore", "ignore"] };
  const child = Bun.spawn(["bash", `.decree/routines/${hook}.sh`], options);
  await Promise.race([Bun.sleep(delay), child.exited]);
  if (child.exitCode === null) process.kill(-child.pid, "SIGKILL");
  return (await child.exited) !== 0;
}

test("a kill at any instant of a hook tears no file, loses no work, and does not stop the next run", async () => {
  const project = makeHookProject({ files: filled("committed\n") });
  const write = (text) => names.map((name) => project.write(name, text));
  const start = performance.now();
  hooksFor(project).fails(`for file in dir*/*; do echo failed > $file; done`);
  const span = performance.now() - start;

  let kills = 0;
  for (const [round, share] of fc.sample(fc.nat(1000), { seed: 29, numRuns: 200, unbiased: true }).entries()) {
    const [mine, failed, id] = [`mine ${round}\n`, `failed ${round}\n`, `run-${round}`];
    write(mine);
    const cutOff = hooksFor(project, { id, turn: "1" });
    kills += await killedAfter((span * share) / 3000, project, "git-baseline", cutOff.variables(1, ""));
    expect(project.tree()).toEqual(filled(mine));

    const resumed = hooksFor(project, { id, turn: "2" });
    resumed.before();
    write(failed);
    kills += await killedAfter((span * share) / 1500, project, "git-stash-changes", resumed.variables(1, 1));
    const left = project.tree();
    expect(names.filter((name) => left[name] !== mine && left[name] !== failed)).toEqual([]);
    if (Object.values(left).includes(mine)) expect(project.must(`git show stash:${names[0]}`)).toBe(failed);

    expect(hooksFor(project, { id, turn: "3" }).fails("rm -r dir0")).toStartWith("Restored the baseline.");
    expect(project.tree()).toEqual(left);
  }
  expect(kills).toBeGreaterThan(50);
  project.must("git fsck --no-dangling && git stash && git stash pop");
}, 600_000);
