import { expect, test } from "bun:test";
import { fakeAi } from "../support/fake-ai.ts";
import { makeProject, message, startInTerminal } from "../support/project.ts";
import { cloneOf, FAR, fails, forRoutine, makeRepo, passes, startWaiting, stop } from "../support/repo.ts";
import { makeWorktreeRepo } from "../support/worktrees.ts";

const spec = (title) => forRoutine("develop", `# ${title}`);
const made = (file, text, cost = 0.25) => passes({ write: { [file]: "a\nb\n" }, text: `${text}\nVERDICT: PASS`, cost });
const NO_REVIEW = { review: false, routine: "develop" };

/** Moves a run's end to another time, as if it had run then. */
function endAt(project, suffix, end) {
  project.write(`${project.runDir(suffix)}/run.json`, JSON.stringify({ ...project.record(suffix), end }));
}

test("a night's report has what needs you, then a line for each run; a clone's has the same work", async () => {
  const project = makeWorktreeRepo({
    migrations: {
      "01-store.md": message(NO_REVIEW, "# Add a store\n"),
      "02-moon.md": message({ ...NO_REVIEW, max_retries: 1 }, "# Reach the moon\n"),
    },
    turns: [made("store.js", "Items live in `store.js`."), fails({ text: "No rocket.\nVERDICT: FAIL", cost: 0.5 })],
  });
  await project.exits(1, "process");
  const [done, dead] = project.runs();
  const commit = project.must("git rev-parse HEAD").trim();
  const run = { id: done, migration: "01-store.md", task: null, outcome: "done", commit, flags: [] };
  const summary = "Items live in `store.js`.";
  expect(await project.json("report")).toEqual({
    needs_you: [
      {
        id: dead,
        kind: "dead",
        text: expect.stringContaining("No rocket."),
        next: expect.stringContaining("decree skip"),
      },
    ],
    runs: [
      { ...run, summary },
      { ...run, id: dead, migration: "02-moon.md", outcome: "dead", commit: null, summary: "No rocket." },
    ],
  });
  const text = await project.exits(0, "report");
  expect(text).toMatch(
    /^# Report .*\n\n1 done, 1 dead, \d+s, \$0.75.*\n\n## Needs you\n\n- \*\*dead\*\*: 02-moon.md: /,
  );
  const line = `- **Add a store** (01-store.md): done, ${commit.slice(0, 7)}, 1 file +2 -0, `;
  expect(text).toContain(`${line}1 attempt, `);
  const clone = cloneOf(project);
  expect(await clone.json("report")).toEqual({ needs_you: [], runs: [{ ...run, summary }] });
  expect(await clone.exits(0, "report")).toContain(`${line}$0.25. ${summary}`);
});

test("ten specs fit a screen of 24 rows", async () => {
  const numbers = Array.from({ length: 10 }, (_, n) => n + 10);
  const project = makeProject({
    config:
      "ai: {command: \"echo 'A long account of the work, which would fill more than one line of any terminal.'\"}",
    routines: { develop: "decree ai work" },
    migrations: Object.fromEntries(numbers.map((n) => [`${n}-spec.md`, `# ${"A long title ".repeat(9)}`])),
  });
  await project.run("process");
  const terminal = startInTerminal(project, ["report"], { cols: 80, rows: 24 });
  await terminal.exited;
  await terminal.sees("19 A long title");
  const lines = terminal.text().trimEnd().split("\r\n");
  expect(lines.length).toBeLessThan(24);
  expect(lines.filter((line) => line.length > 80)).toEqual([]);
  expect(lines.filter((line) => line.includes("A long account"))).toHaveLength(10);
});

test("ten specs still fit when one is blocked and one is flagged", async () => {
  const project = makeProject({ config: "ai: {tool: claude}", routines: { develop: "decree ai work" } });
  for (let n = 10; n < 20; n++)
    project.write(`.decree/migrations/${n}-spec.md`, `# A title of usual length, number ${n}`);
  const blocked = { text: "The spec gives no address for the server.\nVERDICT: BLOCKED" };
  const done = { text: "An account of the work." };
  fakeAi(project, [{ ...done, deny: { Bash: "curl" } }, ...Array(8).fill(done), blocked]);
  const { stdout } = await project.sh('"$DECREE" process 2>&1');
  expect(stdout.match(/^(error|warning): .*(blocked|attempt).*/gm)).toEqual([
    expect.stringMatching(/^error: \S+: the AI is blocked: The spec gives no address/),
    "error: migration 19-spec.md is blocked and still pending, so no later one was started",
  ]);
  const shown = async (rows) => {
    const terminal = startInTerminal(project, ["report"], { cols: 80, rows });
    await terminal.sees("19 A title");
    return terminal.text().trimEnd();
  };
  const screen = await shown(24);
  expect(screen).toMatch(/blocked 19-spec.md.*retry 19-spec.md -m.*flag +10-spec.md.*done +10 A title/s);
  expect(screen.split("\n").length).toBeLessThan(24);
  expect(await shown(50)).toContain("An account of the work.");
  // The flag's two backticks enclose a bracket.
  expect(Bun.markdown.html((await project.run("report")).stdout)).toContain(
    "<code>allow: [curl]</code> under <code>ai:",
  );
});

test("what an AI wrote stays text", async () => {
  const said =
    "ok ``<i>` `@a `<u>`\n# Heading\n<img src=x> ![a](http://x.test/a) | **b** ``` \x1b[2J Fixes #12, cc @boss, in a_b <!--";
  const project = makeRepo({ migrations: { "01.md": spec("A [link](y) <b>") }, turns: [made("a", said)] });
  await project.run("process");
  const text = await project.exits(0, "report");
  const html = Bun.markdown.html(text);
  expect(new Set(html.match(/(?<=<)[\w!]+/g))).toEqual(new Set(["h1", "p", "h2", "ul", "li", "strong", "code"]));
  expect(html).toContain("Fixes <code>#12</code>, cc <code>@boss</code>, in a_b &lt;!--");
  expect(text).not.toContain("\x1b");
});

test("by default it has the last day with runs, across midnight; --since reaches further", async () => {
  const project = makeProject({ routines: { develop: "true" }, inbox: { "a.md": "a", "b.md": "b", "c.md": "c" } });
  expect((await project.run("report")).stdout).toContain("Nothing has run yet.");
  await project.run("process");
  endAt(project, "a-0", "2020-03-01T06:00:00Z");
  endAt(project, "b-0", "2020-03-01T23:00:00Z");
  endAt(project, "c-0", "2020-03-02T03:00:00Z");
  const names = async (...args) => (await project.json("report", ...args)).runs.map(({ id }) => id.at(-3)).join("");
  expect([await names(), await names("--since", "12h"), await names("--since", "2020-03-01")]).toEqual([
    "bc",
    "",
    "abc",
  ]);
  const bad = await project.run("report", "--since", "soon");
  expect([bad.code, bad.stderr]).toEqual([2, expect.stringContaining("such as 12h")]);
});

test("a cron job's runs share a line, and a record that holds nonsense breaks nothing", async () => {
  const tick = message({ trigger: "cron:tick" }, "# Tick\n");
  const project = makeProject({ routines: { develop: "true" }, inbox: { "a.md": tick, "b.md": tick, "c.md": "c" } });
  await project.run("process");
  const nonsense = { flags: [null, 3], ai: { cost_usd: "x" }, commit: {}, changes: 1, attempts: [], migration: 7 };
  project.write(`${project.runDir("c-0")}/run.json`, JSON.stringify({ ...project.record("c-0"), ...nonsense }));
  expect((await project.run("report")).stdout).toContain("- **Tick** (cron:tick): done, 2 runs, ");
  expect((await project.json("report")).runs).toHaveLength(3);
});

test("status shows a flag until report has, however many runs follow", async () => {
  const later = Object.fromEntries([2, 3, 4, 5, 6, 7].map((n) => [`0${n}.md`, forRoutine("note", "x")]));
  const project = makeRepo({
    routines: { leave: "git switch -qc other" },
    migrations: { "01.md": forRoutine("leave", "x"), ...later },
  });
  expect(await project.exits(4, "process")).toContain("Flag: ");
  project.must("git switch -q -");
  await project.exits(0, "process");
  expect(await project.exits(0, "status")).toMatch(/What next:\n {2}- Flag: 01.md: Its commits may not be on/);
  expect((await project.json("report")).needs_you).toMatchObject([{ kind: "flag", id: project.runs()[0] }]);
  expect(await project.exits(0, "status")).toContain("Nothing needs you.");
  expect(await project.exits(0, "report")).toContain("- **flag**: 01.md: Its commits");
});

test("a run that waits is reported, with or without its runner", async () => {
  const project = makeRepo({ migrations: { "01.md": spec("Wait") }, turns: [{ limit: FAR }] });
  const running = await startWaiting(project);
  const waiting = (next) => ({ needs_you: [{ kind: "waiting", next }], runs: [{ outcome: "waiting" }] });
  expect(await project.json("report")).toMatchObject(waiting(expect.stringContaining("by itself")));
  await stop(running);
  expect(await project.json("report")).toMatchObject(waiting(expect.stringContaining("decree process")));
});
