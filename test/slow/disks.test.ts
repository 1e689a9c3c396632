import { expect, test } from "bun:test";
import { makeProject } from "../support/project.ts";

// Each test mounts a small disk in a mount namespace of its own.
const [unshare, mount] = [Bun.which("unshare"), Bun.which("mount")];
const canMount = unshare && mount && Bun.spawnSync([unshare, "-rm", mount, "-t", "tmpfs", "disk", "/tmp"]).success;
if (!canMount) console.warn("This machine gives no mount namespace, so full and read-only disks are not tested.");
const withDisks = test.skipIf(!canMount);

/** Runs a script in a copy of the project on a disk of 1 MiB. */
function onSmallDisk(project, script) {
  project.program("mount", `exec ${mount} "$@"`);
  project.write(
    "../script",
    `mkdir -p ../disk; mount -t tmpfs -o size=1m disk ../disk; cp -r . ../disk; cd ../disk
    export XDG_STATE_HOME=$PWD/state\n${script}`,
  );
  return project.sh(`${unshare} -rm bash ../script`);
}

const FILL = "cat /dev/zero >fill 2>/dev/null || true";

withDisks("wherever the disk fills up, everything runs once when there is room again", async () => {
  const develop = `[ "$seq" = 1 ] || echo next >.decree/outbox/next.md; echo "$DECREE_MIGRATION $seq" >>"$HOME/ran"`;
  const codes = new Set();
  for (let pages = 0; pages < 44; pages++) {
    const project = makeProject({ routines: { develop }, migrations: { "1.md": "One.\n", "2.md": "Two.\n" } });
    const { stdout, stderr } = await onSmallDisk(
      project,
      `head -c $((${pages} * 4096)) /dev/zero >room; ${FILL}; rm room
      "$DECREE" >&2; echo $? >"$HOME/code"; rm fill; "$DECREE" >&2 && cat .decree/processed.md`,
    );
    expect(stderr).not.toContain("a bug in decree");
    expect([pages, stdout]).toEqual([pages, "1.md\n2.md\n"]);
    expect([pages, ...project.lines("../home/ran")]).toEqual([pages, "1.md 0", "1.md 1", "2.md 0", "2.md 1"]);
    codes.add(project.read("../home/code"));
  }
  expect([...codes]).toEqual(["1\n", "0\n"]);
});

withDisks.each([
  ["its record", "", "true"],
  ["its log's last line", "", `head -c $((4095 - $(wc -c <"$message_dir/routine.log"))) /dev/zero`],
  ["cutting its log", "max_log_size: 100\n", "seq 100"],
  ["its session id", "", "echo Session ID: abc"],
  ["afterEach's output", "hooks:\n  afterEach: talk\n", "true"],
])("a routine that passes but leaves no room for %s does not run again", async (_, config, last) => {
  const routines = { develop: `echo ran >>"$HOME/ran"; ${FILL}; ${last}`, talk: "seq 5000" };
  const project = makeProject({ config, routines, migrations: { "1.md": "" } });
  const { stdout, stderr } = await onSmallDisk(
    project,
    `"$DECREE" >/dev/null; echo $?; rm fill; "$DECREE" >/dev/null; echo $?; cat .decree/processed.md`,
  );
  expect(stderr).toContain("the disk is full");
  expect(stdout).toBe("1\n0\n1.md\n");
  expect(project.lines("../home/ran")).toEqual(["ran"]);
});

withDisks("a full disk leaves no half of a name in the ledger", async () => {
  const files = { ".decree/processed.md": "\n".repeat(4094) };
  const project = makeProject({ files, migrations: { "1.md": "" } });
  const script = `echo >room; ${FILL}; rm room; "$DECREE" skip 1; rm fill; "$DECREE" skip 1 >&2; grep . .decree/processed.md`;
  const { stdout, stderr } = await onSmallDisk(project, script);
  expect(stderr).toContain("processed.md: the disk is full");
  expect(stdout).toBe("1.md\n");
});

withDisks("on a read-only disk nothing runs, and a dry run still works", async () => {
  const project = makeProject({ routines: { develop: 'touch "$HOME/ran"' }, migrations: { "1.md": "" } });
  const script = `mount -o remount,ro,bind .; for words in process "send x" "skip 1" "process --dry-run"; do "$DECREE" $words >&2; echo $?; done`;
  const { stdout, stderr } = await onSmallDisk(project, script);
  expect(stdout).toBe("1\n1\n1\n0\n");
  expect(stderr.match(/^error: .*the file system is read-only$/gm)).toHaveLength(3);
  expect(project.exists("../home/ran")).toBe(false);
});

withDisks("runs/ may be on another disk than the outbox", async () => {
  const develop = `[ "$DECREE_ATTEMPT" = 2 ] || { echo unsent >.decree/outbox/a.md; false; }`;
  const project = makeProject({ routines: { develop }, migrations: { "1.md": "" } });
  const script = `mkdir ../runs; ln -s ../../runs .decree/runs; "$DECREE" >&2 && cat ../runs/*/outbox-unsent/a.md`;
  expect((await onSmallDisk(project, script)).stdout).toBe("unsent\n");
});
