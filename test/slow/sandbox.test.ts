import { describe, expect, test } from "bun:test";
import * as fs from "node:fs";
import { boardFiles, withBacklogCli } from "../support/board.ts";
import { message, scratchDir, waitFor } from "../support/project.ts";
import { forRoutine, makeRepo, passes, stop } from "../support/repo.ts";
import { makeWorktreeRepo, shell } from "../support/worktrees.ts";

/** A project that has bubblewrap, and whose fake AI may keep its notes. `extra` are more writable paths. */
function sandboxed({ config = "", extra = [], ...spec } = {}) {
  const project = makeWorktreeRepo({ config, ...spec });
  fs.symlinkSync(Bun.which("bwrap"), `${project.bin}/bwrap`);
  const notes = fs.readdirSync(project.home).filter((name) => name.startsWith("fake-ai"));
  const paths = JSON.stringify([...notes.map((name) => `~/${name}`), ...extra]);
  project.write(".decree/config.yml", `${project.read(".decree/config.yml")}sandbox: ${paths}\n`);
  project.must("git commit -qam sandbox; mkdir ~/.ssh; echo key >~/.ssh/id");
  return project;
}

/** Bash that notes in the run's folder which of these places it could write, and whether it saw a key. */
const tryAll = (who) => `git=$(git rev-parse --path-format=absolute --git-common-dir); (
for place in "$PWD/scratch" /tmp/x ~/.cache/x ~/listed/x ~/x "$DECREE_CHECKOUT/x" "$DECREE_CHECKOUT/.decree/processed.md" \\
  "$git/hooks/x" "$git/config" "$git/index"; do true 2>&- >>"$place" && printf 1 || printf 0; done
rm -f scratch; ls ~/.ssh) >"$DECREE_RUN_DIR/${who}"`;
const develop = { "1.md": forRoutine("develop", "Work") };

describe.if(process.platform === "linux")("the sandbox", () => {
  test("holds the AI, the setup, the check and the commit hooks, and the work lands", async () => {
    const work = `${tryAll("tool")}; touch ~/.claude/x made; git add made; git commit -qnm mine; decree send --routine note next`;
    const project = sandboxed({
      config: `setup: ${JSON.stringify(tryAll("setup"))}\ncheck: ${JSON.stringify(tryAll("check"))}`,
      extra: ["~/listed"],
      migrations: develop,
      turns: [passes({ run: work }), passes()],
    });
    project.write(".git/hooks/pre-commit", `#!/usr/bin/env bash\n${tryAll("hook")}`);
    project.must("chmod +x .git/hooks/pre-commit");
    await project.exits(0, "process");
    const results = ["tool", "setup", "check", "hook"].map((who) => project.read(`${project.runDir("-0")}/${who}`));
    expect(results).toEqual(Array(4).fill("1111000000"));
    expect([project.landed(), project.ran(), project.exists(project.inHome(".claude/x"))]).toEqual([
      ["made"],
      ["next"],
      true,
    ]);
  });

  test("also holds a red check's try in the checkout", async () => {
    const project = sandboxed({ config: "check: touch built ~/x; test -e mine", migrations: develop });
    project.write("mine", "");
    expect(await project.exits(4, "process")).toContain("passes in the checkout");
    expect([project.exists("built"), project.exists(project.inHome("x"))]).toEqual([false, false]);
  });

  test("lets a check call an AI", async () => {
    const project = sandboxed({
      config: "check: decree ai --read-only --verdict Judge",
      migrations: { "1.md": shell("touch a") },
    });
    await project.exits(0, "process");
    expect(project.record("").ai.cost_usd).toBe(0.01);
  });

  test("is set by the nearest of the message, the routine and the config", async () => {
    const outside = scratchDir();
    const touching = (name, fields) =>
      message({ routine: "sh", check: `touch ${outside}/${name} || true`, ...fields }, "true\n");
    const migrations = {
      "1.md": touching("config", {}),
      "2.md": touching("off", { sandbox: "No" }),
      "3.md": touching("listed", { sandbox: `[${outside}]` }),
      "4.md": touching("entry", { routine: "free" }),
      "5.md": touching("on", { routine: "free", sandbox: true }),
    };
    const project = sandboxed({ migrations, routines: { free: "" } });
    project.write(
      ".decree/config.yml",
      project.read(".decree/config.yml").replace(" free:\n", " free:\n    sandbox: false\n"),
    );
    await project.exits(0, "process");
    expect(fs.readdirSync(outside).sort()).toEqual(["entry", "listed", "off"]);
  });

  test("lets an agent edit its task and create another", async () => {
    const run = `touch made ~/x; backlog task edit "$task" -s Done >&2; backlog task create Next >&2`;
    const files = { ...boardFiles({ 1: {} }), "agents/dev.md": "Work well.\n" };
    const project = withBacklogCli(sandboxed({ files, turns: [passes({ run }), passes()] }));
    await project.exits(0, "agent", "dev", "--once");
    expect([project.task(1).status, project.task(2).title]).toEqual(["Done", "Next"]);
    expect([project.exists("made"), project.exists(project.inHome("x"))]).toEqual([true, false]);
  });

  test("gives a stopped AI time to clean up", async () => {
    const run = `trap 'sleep 0.2; touch ~/notes/cleaned; exit' TERM; touch ~/notes/ready; sleep 60 & wait`;
    const project = sandboxed({ extra: ["~/notes"], migrations: develop, turns: [passes({ run })] });
    const running = project.start(["process"]);
    await waitFor(() => project.exists(project.inHome("notes/ready")));
    expect([(await stop(running, "SIGTERM")).code, project.list(project.inHome("notes"))]).toEqual([
      143,
      ["cleaned", "ready"],
    ]);
  });

  test("that cannot start is exit 4 with no AI call, and doctor says so", async () => {
    const project = sandboxed({ migrations: develop, turns: [passes({ write: { a: "" } })] });
    const findings = async () => (await project.json("doctor")).findings.filter(({ subject }) => subject === "sandbox");
    expect(await findings()).toMatchObject([{ level: "ok" }]);
    fs.rmSync(`${project.bin}/bwrap`);
    expect(await project.exits(4, "process")).toContain("Install bubblewrap");
    project.program("bwrap", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1");
    expect(await project.exits(4, "process")).toContain("setting up uid map");
    expect([await findings(), project.ai.calls().filter(({ prompt }) => prompt), project.dead()]).toMatchObject([
      [{ level: "fail" }],
      [],
      [],
    ]);
    project.write(".decree/config.yml", project.read(".decree/config.yml").replace(/^sandbox:.*/m, "sandbox: false"));
    await project.exits(0, "process");
  });

  test("is never silently missing from a run in the checkout", async () => {
    const configure = (text) => `${text}sandbox: true\nworkspace: worktree\n`;
    const noGit = makeRepo({ git: false, configure, migrations: develop, turns: [passes({ write: { a: "" } })] });
    expect(await noGit.exits(4, "process")).toContain("the sandbox needs a worktree");
    noGit.write(".decree/config.yml", noGit.read(".decree/config.yml").replace(/worktree\n$/, "checkout\n"));
    await noGit.exits(0, "retry", "1");
    expect(await noGit.exits(0, "process")).toContain("is not sandboxed");
  });
});
