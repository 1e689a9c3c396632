import { describe, expect, test } from "bun:test";
import { lstatSync, statSync, symlinkSync } from "node:fs";
import { EXAMPLES } from "../../src/cli/examples.ts";
import { parseConfig } from "../../src/project/config/load.ts";
import { isRunning, makeProject, startInTerminal, waitFor } from "../support/project.ts";

const folder = (spec = {}) => makeProject({ bare: true, ...spec });
const tools = (...names) => Object.fromEntries(names.map((name) => [name, "exit 0"]));
const configOf = (project) => parseConfig(project.read(".decree/config.yml")).config;
const packageJson = (script) => ({ "package.json": JSON.stringify({ scripts: { test: script } }) });
const [ENTER, DOWN, CTRL_C, CTRL_U] = ["\r", "\x1b[B", "\x03", "\x15"];

describe("without questions", () => {
  test("writes the whole layout, even with no AI tool", async () => {
    const project = folder();
    const { code, stdout, stderr } = await project.run("init");
    expect(code).toBe(0);
    expect(stdout).toContain("Decree initialized successfully.");
    expect(stdout).toContain("Building one from nothing takes commands");
    expect(stdout).toContain("decree process");
    expect(stderr).toContain("warning: No AI tool found on PATH; using opencode");
    for (const name of ["migrations", "cron", "inbox/dead", "outbox/dead", "runs"]) {
      expect(statSync(project.path(`.decree/${name}`)).isDirectory()).toBe(true);
    }
    expect(project.read(".decree/processed.md")).toBe("");
    expect(project.lines(".decree/.gitignore")).toEqual(["inbox/", "outbox/", "runs/"]);
    expect(project.read(".decree/router.md")).toMatch(/\{routines\}.*\{message\}/s);
    expect(project.read(".decree/prompts/migration.md")).toMatch(/\{migrations\}.*\{processed\}/s);
    expect(project.read(".decree/prompts/routine.md")).toContain("{routines}");
    expect(project.read(".decree/prompts/sow.md")).toContain("Statement of Work");
    expect(project.list(".decree/routines")).toEqual(["develop.sh", "rust-develop.sh"]);
    expect(project.lines(".decree/config.yml")).toEqual(
      expect.arrayContaining([
        '  ai_router: "decree ai --read-only {prompt}"',
        '  ai_interactive: "opencode"',
        "  allow: []",
        "max_retries: 3",
        "max_depth: 10",
        "max_log_size: 2097152",
        "default_routine: develop",
        'routine_source: "~/.decree/routines"',
        '  beforeEach: ""',
        '  onDeadLetter: ""',
      ]),
    );
    expect(project.read(".decree/config.yml")).toMatch(/\nroutines:\n( {2}.*\n)+$/);
    expect(parseConfig(project.read(".decree/config.yml")).warnings).toEqual([]);
  });

  test("in git, even with no commit, switches on worktrees and the hooks", async () => {
    const project = folder();
    expect((await project.sh("git init -q && $DECREE init --ai gemini")).stdout).toContain("There is no commit yet");
    const inWorktree = { workspace: "worktree" };
    const routines = { develop: inWorktree, "rust-develop": inWorktree };
    expect(configOf(project)).toMatchObject({ ...inWorktree, routines });
    expect(configOf(project).hooks).toMatchObject({ beforeEach: "git-baseline", afterEach: "git-stash-changes" });
    const names = ["develop", "git-baseline", "git-stash-changes", "rust-develop"];
    expect(Object.keys(configOf(project).routines)).toEqual(names);
    for (const name of names) {
      const script = project.read(`.decree/routines/${name}.sh`);
      expect(statSync(project.path(`.decree/routines/${name}.sh`)).mode & 0o777).toBe(0o755);
      expect(script).toMatch(/^#!\/usr\/bin\/env bash\n# \w.*\n#\n# \w/);
      expect(script).toContain("DECREE_PRE_CHECK");
      expect(script).not.toMatch(/(?<!\$)\{tool\}|^source /m);
    }
    expect(project.read(".decree/routines/develop.sh")).toContain("gemini");
    expect(project.lines(".decree/routines/develop.sh")[3]).toContain("routine");
  });

  test.each([
    [["pi", "copilot", "claude", "opencode"], {}, "opencode"],
    [["codex", "copilot", "claude"], {}, "claude"],
    [["codex", "copilot"], {}, "copilot"],
    [["gemini"], {}, "gemini"],
    [["claude", "pi"], { "agents/dev.md": "Work.", "backlog/config.yml": "" }, "pi"],
  ])("among %j takes the first", async (installed, files, tool) => {
    const project = folder({ programs: tools(...installed), files });
    expect((await project.run("init")).stderr).toBe("");
    expect(configOf(project)).toMatchObject({ ai: { tool }, commands: { ai_interactive: tool } });
  });

  test.each([
    [packageJson("node --test"), ["npm", "node"], "npm test"],
    [packageJson('echo "Error: no test specified" && exit 1'), ["npm", "node"], undefined],
    [{ "package.json": "{broken" }, ["npm", "node"], undefined],
    [{ "package.json": '\ufeff{"scripts":{"test":"x"}}', "pnpm-lock.yaml": "" }, ["pnpm", "node"], "pnpm test"],
    [{ "Cargo.toml": "" }, ["cargo"], "cargo test"],
    [{ "go.mod": "" }, ["go", "gofmt"], "go test ./..."],
    [{ "pyproject.toml": "", "tests/test_a.py": "" }, ["pytest", "python", "python3"], "pytest"],
    [{ "go.mod": "", Makefile: "test: build\n\tgo test\n" }, ["go", "gofmt", "make"], "make test"],
    [{ Makefile: "test := 1\nall:\n" }, ["make"], undefined],
  ])("proposes commands and a check from %j", async (files, allow, check) => {
    const project = folder({ files });
    const { choices } = await project.json("init");
    const config = configOf(project);
    expect(choices).toMatchObject({ allow, check: check ?? "" });
    expect(config.ai.allow).toEqual(allow);
    expect(config.check).toBeUndefined();
    expect([config.routines.develop.check, config.routines["rust-develop"].check]).toEqual([check, check]);
  });

  test("rust-develop starts switched off only where the project is in another language", async () => {
    const contents = [{}, { "Cargo.toml": "", Makefile: "" }, packageJson("x"), { Makefile: "" }, { "pom.xml": "" }];
    const projects = contents.map((files) => folder({ files }));
    await Promise.all(projects.map((each) => each.run("init")));
    const enabled = projects.map((each) => configOf(each).routines["rust-develop"].enabled);
    expect(enabled).toEqual([true, true, false, false, false]);
  });

  test("a second init adds what is missing and changes nothing that exists", async () => {
    const project = folder();
    await project.run("init", "--ai", "codex");
    const mine = { "processed.md": "01-a.md\n", "routines/develop.sh": "mine", "prompts/sow.md": "" };
    for (const [name, text] of Object.entries(mine)) project.write(`.decree/${name}`, text);
    await project.sh("rm -r .decree/router.md .decree/cron .decree/routines/rust-develop.sh; git init -q");
    symlinkSync("nowhere", project.path(".decree/router.md"));
    const config = project.read(".decree/config.yml");

    const { code, stdout, stderr } = await project.run("init", "--ai", "pi");
    expect(code).toBe(0);
    expect(stdout).toContain("already set up here. Added .decree/routines/rust-develop.sh.");
    expect(stderr).toContain("--ai pi changes nothing");
    for (const [name, text] of Object.entries(mine)) expect(project.read(`.decree/${name}`)).toBe(text);
    expect(project.read(".decree/config.yml")).toBe(config);
    expect(project.read(".decree/routines/rust-develop.sh")).toContain("codex");
    expect(lstatSync(project.path(".decree/router.md")).isSymbolicLink()).toBe(true);
    expect(project.exists(".decree/cron")).toBe(true);
  });

  test("a project that an agent hid from git becomes visible", async () => {
    const project = folder({ files: { ".decree/.gitignore": "inbox/\n.gitignore\noutbox/\nruns/\n" } });
    await project.run("init");
    expect(project.lines(".decree/.gitignore")).toEqual(["inbox/", "outbox/", "runs/"]);
  });

  test("two branches that each extend the ledger merge without a conflict", async () => {
    const project = folder();
    const { code } = await project.sh(`set -e; git init -qb main; $DECREE init
      record() { echo "$1" >>.decree/processed.md; git add -A; git commit -qm "$1"; }
      record 01-a.md; git checkout -qb side; record 02-b.md; git checkout -q main; record 02-c.md; git merge -q side -m m`);
    expect(code).toBe(0);
    expect(project.ledger()).toEqual(["01-a.md", "02-c.md", "02-b.md"]);
  });

  test("a file where .decree should be is a plain error", async () => {
    const { code, stderr } = await folder({ files: { ".decree": "" } }).run("init");
    expect(code).toBe(1);
    expect(stderr).toContain("Move the file out of the way.");
  });
});

describe("--example", () => {
  test.each(Object.keys(EXAMPLES))("%s is copied and completed", async (name) => {
    const project = folder();
    expect((await project.run("init", "--example", name)).code).toBe(0);
    for (const [path, text] of Object.entries(EXAMPLES[name].files)) {
      expect(project.read(path)).toBe(text);
      if (path.endsWith(".sh")) expect(statSync(project.path(path)).mode & 0o777).toBe(0o755);
    }
    expect(project.exists(".decree/router.md") && project.exists(".decree/config.yml")).toBe(true);
  });

  test("never replaces a file of the user's", async () => {
    const [[name, { files }]] = Object.entries(EXAMPLES);
    const path = Object.keys(files).find((each) => each.endsWith(".md"));
    const project = folder({ files: { [path]: "mine" } });
    expect((await project.json("init", "--example", name)).kept).toEqual([path]);
    expect(project.read(path)).toBe("mine");
  });

  test("an unknown name lists the examples and writes nothing", async () => {
    const project = folder();
    const { code, stderr } = await project.run("init", "--example", "constructor");
    expect(code).toBe(2);
    for (const name of Object.keys(EXAMPLES)) expect(stderr).toContain(name);
    expect(project.list(".")).toEqual([]);
  });
});

describe("at a terminal", () => {
  async function answer(terminal, ...steps) {
    for (const [question, keys] of steps) {
      await terminal.sees(question);
      terminal.type(keys);
    }
  }

  test("Enter takes each proposal, and the check is tried as the runner would", async () => {
    const programs = { ...tools("claude", "pi"), npm: 'echo "npm $* with CI=$CI" >~/tried' };
    const project = folder({ programs, files: packageJson("node --test") });
    await project.sh("git init -q; mkdir node_modules; touch node_modules/x .env .env.example");
    const terminal = startInTerminal(project, ["init"]);
    await answer(
      terminal,
      ["Which AI tool", DOWN + ENTER],
      ["Run npm, node", ENTER],
      ["Which command must pass", ENTER],
      ["Try it now?", ENTER],
      ["review each change?", ENTER],
      ["Work in a worktree?", ENTER],
      ["Use the git hooks?", ENTER],
      ["Make the first commit?", ENTER],
    );
    expect(await terminal.exited).toBe(0);
    await terminal.sees("Decree initialized successfully.");
    expect(project.lines("../home/tried")).toEqual(["npm test with CI=true"]);
    expect(configOf(project)).toMatchObject({
      ai: { tool: "pi", allow: ["npm", "node"] },
      hooks: { beforeEach: "git-baseline" },
      routines: { develop: { check: "npm test", review: true } },
      workspace: "worktree",
    });
    expect((await project.sh("git status --porcelain")).stdout).toBe("?? .env\n?? node_modules/\n");
    expect((await project.sh("git log --format=%an")).stdout).toBe("test\n");
  });

  test.if(Bun.which("bwrap"))("proposes the sandbox where it starts", async () => {
    const project = folder({ programs: { ...tools("claude"), bwrap: `exec ${Bun.which("bwrap")} "$@"` } });
    await project.sh("git init -q; touch app; git add app; git commit -qm start");
    const terminal = startInTerminal(project, ["init"]);
    const questions = ["what may the AI do", "Which commands?", "Which command must pass", "review each change?"];
    await answer(
      terminal,
      ...[...questions, "Work in a worktree?", "Use the git hooks?", "Use the sandbox?"].map((text) => [text, ENTER]),
    );
    expect([await terminal.exited, configOf(project).sandbox]).toEqual([0, true]);
  });

  test("a failing check can be changed, and typed text stays text in the YAML", async () => {
    const project = folder({ programs: tools("claude") });
    await project.sh("git init -q");
    const check = `test "a: #b" != '{tool} $&'`;
    const terminal = startInTerminal(project, ["init"]);
    await answer(
      terminal,
      ["Building one from nothing", ""],
      ["Run the commands that I list", ENTER],
      ["Which commands?", `npm,  g++ null web${ENTER}`],
      ["Which command must pass", `exit 7${ENTER}`],
      ["Try it now?", ENTER],
      ["exit code 7", DOWN + ENTER],
    );
    await waitFor(() => /Change it.*Which command must pass/s.test(terminal.text()));
    terminal.type(CTRL_U + check + ENTER);
    await waitFor(() => /\$&'.*Try it now/s.test(terminal.text()));
    await answer(terminal, ["Try it now?", ENTER], ["The check passes.", ""]);
    await answer(terminal, ["review each change?", "n"], ["Work in a worktree?", "n"], ["Use the git hooks?", "n"]);
    expect(await terminal.exited).toBe(0);
    expect(configOf(project)).toMatchObject({
      ai: { tool: "claude", allow: ["npm", "g++", "null", "web"] },
      hooks: { beforeEach: "" },
      routines: { develop: { check } },
    });
    expect(project.list(".decree/routines")).toEqual(["develop.sh", "rust-develop.sh"]);
    expect(project.read(".decree/config.yml")).not.toMatch(/workspace|review/);
  });

  test("Ctrl-C at a question writes nothing", async () => {
    const project = folder();
    const terminal = startInTerminal(project, ["init"]);
    await answer(terminal, ["Which AI tool", CTRL_C]);
    expect(await terminal.exited).toBe(130);
    expect(project.list(".")).toEqual([]);
  });

  test("an interrupt while the check is tried ends the check too", async () => {
    const programs = { ...tools("claude"), cargo: "echo $$ >~/pid; exec sleep 100" };
    const project = folder({ programs, files: { "Cargo.toml": "" } });
    const terminal = startInTerminal(project, ["init"]);
    await answer(terminal, ["Run cargo", ENTER], ["Which command must", ENTER], ["Try it now?", ENTER]);
    await waitFor(() => project.lines("../home/pid").length);
    terminal.kill("SIGINT");
    expect(await terminal.exited).toBe(130);
    expect(isRunning(Number(project.read("../home/pid")))).toBe(false);
    expect(project.exists(".decree")).toBe(false);
  });

  test("--ai asks nothing", async () => {
    const project = folder({ programs: tools("claude", "codex") });
    expect(await startInTerminal(project, ["init", "--ai", "codex"]).exited).toBe(0);
    expect(configOf(project).ai.tool).toBe("codex");
  });
});

test("a second init brings no rust-develop into a project in another language", async () => {
  const project = folder({ files: { ...packageJson("x"), ".decree/config.yml": "" } });
  await project.run("init");
  expect(project.list(".decree/routines")).toEqual(["develop.sh"]);
});

test("init below a project warns that it makes a second one, and only that once", async () => {
  const project = folder({ files: { ".decree/config.yml": "", "src/a.txt": "" } });
  const init = async () => (await project.start(["init"], { cwd: "src" }).done).stderr;
  expect(await init()).toContain(`inside the decree project ${project.dir},`);
  expect(await init()).toBe("");
});
