import { describe, expect, test } from "bun:test";
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { AI_TOOLS } from "../../src/project/config/ai-tools.ts";
import { waitFor } from "../support/project.ts";
import { makeRealAiProject } from "../support/real-ai.ts";
import { inCheckout, unreviewed } from "../support/repo.ts";

const write = (path) => ({ write: { path, content: `${path}\n` } });

const pass = (summary = "Done.") => ({ text: `${summary}\nVERDICT: PASS` });
const promptOf = (turn) => turn.messages.map(({ text }) => text).join("\n");
const SLOW = 180_000;

/** The project that `decree init --ai TOOL` makes, with a migration for each name. */
async function defaultProject(tool, replies, names = ["a"]) {
  const project = await makeRealAiProject(tool, replies, { bare: true });
  expect(await project.run("init", "--ai", tool)).toMatchObject({ code: 0 });
  project.write(".decree/config.yml", unreviewed(project.read(".decree/config.yml")));
  project.write(".decree/config.yml", inCheckout(project.read(".decree/config.yml")));
  for (const [index, name] of names.entries()) {
    const text = `---\nroutine: develop\n---\n# Add ${name}\n\nCreate the file ${name}.txt.\n`;
    project.write(`.decree/migrations/0${index + 1}-${name}.md`, text);
  }
  const configure = (from, to) => {
    expect(project.read(".decree/config.yml")).toMatch(from);
    project.write(".decree/config.yml", project.read(".decree/config.yml").replace(from, to));
  };
  return Object.assign(project, { configure });
}

async function expectExit(project, code) {
  const run = await project.run("process");
  expect(run.code, run.output).toBe(code);
  return run;
}

/** Found by their working folder, because codex's sandbox has process ids of its own. */
function programsIn(dir) {
  return readdirSync("/proc").flatMap((pid) => {
    try {
      return readlinkSync(`/proc/${pid}/cwd`) === dir ? readFileSync(`/proc/${pid}/comm`, "utf8").trim() : [];
    } catch {
      return []; // Not a process, or one that has just ended.
    }
  });
}

describe.each(AI_TOOLS)("a default project with the real %s", (tool) => {
  test("writes its files, and a later migration's prompt carries an earlier one's summary", async () => {
    const replies = [write("a.txt"), pass("Names are kept in snake case."), write("b.txt"), pass()];
    const project = await defaultProject(tool, replies, ["a", "b"]);
    await expectExit(project, 0);
    expect([project.read("a.txt"), project.read("b.txt")]).toEqual(["a.txt\n", "b.txt\n"]);
    expect(project.ledger()).toEqual(["01-a.md", "02-b.md"]);
    expect(promptOf(project.turns()[2])).toContain("Create the file b.txt.");
    expect(promptOf(project.turns()[2])).toContain("Names are kept in snake case.");
  });

  test("stops with exit 4 at an auth error", async () => {
    const project = await defaultProject(tool, [{ error: "auth" }]);
    expect((await expectExit(project, 4)).stderr).toMatch(new RegExp(`${tool} is logged out.*\\n +Log in with`));
    expect([project.ledger(), project.dead()]).toEqual([[], []]);
  });

  test(
    "waits at a limit in mid-task, and resumes the same session after a restart",
    async () => {
      const limited = [write("a.txt"), { error: "usage-limit", resetIn: 7200 }];
      const project = await defaultProject(tool, [...limited, write("b.txt"), pass()]);
      // The reset is two hours off, so decree is stopped, and started again once the saved wait is made to be over.
      const waiting = project.start(["process"]);
      await waitFor(() => waiting.seen.stderr.includes("Usage limit reached. Waiting"), "the wait", 60_000);
      waiting.kill("SIGINT");
      expect((await waiting.done).code).toBe(130);
      const [{ pause }] = await project.json("log");
      await project.endWait();
      await expectExit(project, 0);
      expect(project.record("")).toMatchObject({ attempts: 1, ai: { sessions: [pause.session] } });
      expect(promptOf(project.turns()[2])).toMatch(/Create the file a\.txt.*You were cut off/s);
      expect(project.exists("b.txt")).toBe(true);
    },
    SLOW,
  );

  test("is not done when the AI only asks a question", async () => {
    const project = await defaultProject(tool, [{ text: "Which file do you mean?" }]);
    project.configure(/max_retries: 3/, "max_retries: 1");
    await expectExit(project, 1);
    expect(project.ledger()).toEqual([]);
    expect(project.record("").reason).toContain("the AI gave no verdict; its answer ends: Which file do you mean?");
  });

  test("leaves no process behind at a timeout", async () => {
    const project = await defaultProject(tool, [{ shell: "bash slow.sh" }, { hang: true }]);
    project.write("slow.sh", "setsid sleep 600 &\nsleep 600\n");
    // Long enough for the tool to get as far as the command on a busy machine.
    const seconds = { claude: 10, pi: 10, codex: 15, copilot: 20 }[tool] ?? 30;
    project.configure(/max_retries: 3/, `max_retries: 1\ntimeout_s: ${seconds}`);
    project.configure(/allow: .*/, "allow: [bash]");
    const running = expectExit(project, 1);
    const sleeping = () => programsIn(project.dir).filter((name) => name === "sleep").length === 2;
    await waitFor(() => Bun.sleep(200).then(sleeping), "the AI's command", seconds * 1000);
    await running;
    expect(project.record("").reason).toContain("timed out");
    expect(programsIn(project.dir)).toEqual([]);
  });
});

// Side by side, because most take a minute. copilot and gemini sit out so short a limit by themselves.
test(
  "claude, codex, opencode and pi wait out a limit in place, and the routine runs once",
  async () => {
    const play = async ([tool, resetIn]) => {
      const replies = [write("a.txt"), { error: "usage-limit", resetIn }, write("b.txt"), pass()];
      const project = await defaultProject(tool, replies);
      const run = await expectExit(project, 0);
      expect(run.stdout).toContain(`resuming session ${project.record("").ai.sessions[0]}`);
      expect(project.record("")).toMatchObject({ attempts: 1, ai: { calls: 1, sessions: [expect.any(String)] } });
      expect(project.exists("b.txt")).toBe(true);
    };
    // opencode and pi do not pass the reset time on, so decree tries again after a minute.
    await Promise.all(Object.entries({ claude: 5, codex: 5, opencode: 7200, pi: 7200 }).map(play));
  },
  SLOW,
);

test("the real claude takes three migrations, and their cost is recorded", async () => {
  const names = ["a", "b", "c"];
  const project = await defaultProject(
    "claude",
    names.flatMap((name) => [write(`${name}.txt`), pass()]),
    names,
  );
  const run = await expectExit(project, 0);
  expect(project.ledger()).toEqual(["01-a.md", "02-b.md", "03-c.md"]);
  for (const name of names) expect(project.read(`${name}.txt`)).toBe(`${name}.txt\n`);
  expect(project.record("").ai).toMatchObject({ input_tokens: 200, cost_usd: 0.0008, cost_is_estimate: true });
  expect(run.stdout).toContain("Total cost: $0.0024 (estimate)");
});
