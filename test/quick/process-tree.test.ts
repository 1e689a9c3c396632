import { expect, test } from "bun:test";
import { endProcessTree, noteDescendants } from "../../src/os/process-tree.ts";
import { isRunning, makeProject, waitFor } from "../support/project.ts";

test("a descendant that shows no mark, as on macOS, is ended once it has been noted", async () => {
  const project = makeProject({ bare: true });
  const script = "setsid bash -c 'echo $$ > pid; exec sleep 100' & read -r _";
  const parent = Bun.spawn(["bash", "-c", script], {
    cwd: project.dir,
    env: project.env,
    stdin: "pipe",
    detached: true,
  });
  const tree = { mark: "shown-by-none", pid: parent.pid, startedAt: Date.now() };
  const pid = await waitFor(() => project.lines("pid")[0]);
  noteDescendants(tree);
  parent.stdin.end();
  await parent.exited;
  expect([await endProcessTree({ ...tree, seen: [] }), isRunning(pid)]).toEqual([false, true]);
  expect([await endProcessTree(tree), isRunning(pid)]).toEqual([true, false]);
});
