import { expect, test } from "bun:test";
import fc from "fast-check";
import { readHead } from "../../src/os/files.ts";
import { checkoutFor, checkoutProcess } from "../support/checkout.ts";
import { makeHookProject } from "../support/git-hooks.ts";

const names = Array.from({ length: 60 }, (_, n) => `dir${n % 3}/file${n}`);
const filled = (text) => Object.fromEntries(names.map((name) => [name, text]));

/** Makes one call in another process, with SIGKILL `delay` ms into it. */
async function killedAfter(delay, project, id, call) {
  const child = Bun.spawn(checkoutProcess(project, id, `console.log("ready"); await run.${call}`), {
    stderr: "inherit",
  });
  await child.stdout.getReader().read();
  const start = performance.now();
  await Promise.race([Bun.sleep(delay), child.exited]);
  child.kill("SIGKILL");
  expect([0, 137]).toContain(await child.exited);
  return { killed: child.exitCode !== 0, ms: performance.now() - start };
}

test("after a kill at any instant of a snapshot or a rollback, the next process finishes it and loses nothing", async () => {
  const project = makeHookProject({ files: filled("committed\n") });
  const write = (text) => names.map((name) => project.write(name, text));
  const shares = fc.sample(fc.nat(1000), {
    seed: 29,
    numRuns: Number(process.env.DECREE_TEST_RUNS ?? 100),
    unbiased: true,
  });
  let [span, kills] = [10_000, 0];
  for (const [round, share] of [1000, ...shares].entries()) {
    const [mine, failed, id] = [`mine ${round}\n`, `failed ${round}\n`, `run-${round}`];
    write(mine);
    await killedAfter((span * share) / 2000, project, id, "startWork()");
    expect(project.tree()).toEqual(filled(mine));

    const run = checkoutFor(project, { id });
    await run.recover();
    await run.passes(() => write(failed));
    const { killed, ms } = await killedAfter((span * share) / 1000, project, id, `reset("decree-exhausted: ${id}")`);
    if (round === 0) span = ms;
    kills += killed;

    project.write(names[1], "edited after the kill\n");
    await run.recover();
    await run.reset(`decree-exhausted: ${id}`);
    expect(project.tree()).toEqual({ ...filled(mine), [names[1]]: "edited after the kill\n" });
    expect(project.must(`git show stash:${names[0]}`)).toBe(failed);
  }
  expect(kills).toBeGreaterThan(shares.length / 4);
  project.must("git fsck --no-dangling && git stash && git stash pop");
}, 600_000);

test("a file that a kill leaves half restored is restored in full by the next process", async () => {
  // The file is large, so that its write lasts long enough to be hit.
  const mine = "mine\0".repeat(8e6);
  const project = makeHookProject({ files: { large: mine } });
  const run = checkoutFor(project);
  await run.passes(() => project.write("large", "failed\0".repeat(8e6)));

  const child = Bun.spawn(checkoutProcess(project, "run-0", 'await run.reset("decree-exhausted: run-0")'));
  while (child.exitCode === null && `${readHead(`${project.dir}/large`, 4)}` === "fail") await Bun.sleep(0);
  child.kill("SIGKILL");
  expect(await child.exited).toBe(137);

  await run.recover();
  const restored = project.read("large");
  expect([restored.length, restored === mine]).toEqual([mine.length, true]);
});
