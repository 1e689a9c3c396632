import { describe, expect, test } from "bun:test";
import { fakeAi } from "../support/fake-ai.ts";
import { makeProject } from "../support/project.ts";
import { FAR, passes, resumed, startWaiting, stop } from "../support/repo.ts";
import { approves, makeReviewed, rejects, WORKSPACES } from "../support/review.ts";
import { makeTeamRepo, WRITE } from "../support/team.ts";
import { personCommits } from "../support/worktrees.ts";

const writes = (write, text = "Made it.") => passes({ write, text: `${text}\nVERDICT: PASS` });
const GREET = writes({ "greet.txt": "hello\n" }, "Trust me, it greets.");
const make = (workspace, spec) =>
  makeReviewed(workspace, { spec: "Write a greeting.", check: "echo checked at $$", review: true, ...spec });

describe.each(WORKSPACES)("in a %s", (workspace) => {
  test("the reviewer gets the evidence and not the author's account, and its cost is kept apart", async () => {
    const project = make(workspace, { turns: [GREET, approves("It greets.", "NOTE: the name is vague")] });
    await project.exits(0, "process");
    const [{ prompt, args }] = project.reviews();
    for (const part of ["Write a greeting.", "+hello", "<output>\nchecked at"]) expect(prompt).toContain(part);
    expect(prompt).not.toContain("Trust me");
    expect(args).not.toContain("--resume");
    expect(project.read(`${project.runDir("-0")}/session_id.txt`)).toBe("session-1");
    expect(project.record("-0").ai).toMatchObject({ calls: 2, cost_usd: 0.26, review_cost_usd: 0.25 });
    expect(project.receipt("01.md")).toMatchObject({ summary: "Trust me, it greets.", review_cost_usd: 0.25 });
    expect(project.flagsOf("review_note")).toEqual(["The reviewer notes: the name is vague"]);
  });

  test.each([
    ["leaves a stub", writes({ "greet.txt": "TODO\n" }), "+TODO"],
    ["falsely says that no change is needed", writes({}, "NO CHANGE NEEDED: it greets."), "No file was changed"],
  ])("an AI that %s is not done", async (_, author, evidence) => {
    const project = make(workspace, { turns: [author, rejects("There is no greeting.")] });
    await project.exits(1, "process");
    expect(project.reviews()[0].prompt).toContain(evidence);
    expect([project.ledger(), project.record("-0").reason]).toEqual([[], "the review failed: There is no greeting."]);
  });

  test("the last attempt goes on from work that only the review objected to, and its review is told what is new", async () => {
    const second = writes({ "polite.txt": "please\n" }, "I added the please.");
    const project = make(workspace, { attempts: 2, turns: [GREET, rejects("It is rude."), second, approves()] });
    await project.exits(0, "process");
    expect([project.read("greet.txt"), project.read("polite.txt")]).toEqual(["hello\n", "please\n"]);
    expect(project.ai.calls()[2].prompt).toContain("It is rude.");
    const { prompt } = project.reviews()[1];
    for (const part of ["It is rude.", "I added the please.", "since then: polite.txt\n"])
      expect(prompt).toContain(part);
    expect(prompt).not.toContain("Trust me");
  });

  test("a missing verdict is asked for once more, then stops decree; the next start asks only the reviewer", async () => {
    const project = make(workspace, { turns: [GREET, { text: "Looks fine." }, { error: "Oops" }, approves()] });
    expect(await project.exits(4, "process")).toContain("the reviewer gave no verdict, twice");
    expect([project.ledger(), project.dead(), project.reviews().length]).toEqual([[], [], 2]);
    await project.exits(0, "process");
    expect([project.ai.calls().length, project.reviews().length, project.read("greet.txt")]).toEqual([4, 3, "hello\n"]);
    expect(project.receipt("01.md").summary).toBe("Trust me, it greets.");
  });

  test("a restart during the reviewer's usage limit resumes its session, and not the author", async () => {
    const project = make(workspace, { turns: [GREET, { limit: FAR }, approves()] });
    await stop(await startWaiting(project), "SIGKILL");
    await project.endWait();
    await project.exits(0, "process");
    expect(resumed(project.ai)).toEqual([false, false, "session-2"]);
    expect([project.record("-0").attempts, project.read("greet.txt")]).toEqual([1, "hello\n"]);
  });

  test("a large diff is a file that the reviewer can read, and that stays nowhere", async () => {
    const author = passes({ write: { "small.txt": "small\n" }, run: "seq 30000 >large.txt" });
    const reviewer = { ...approves(), run: 'tail -qn 1 .decree/review-*.diff | grep -c small >"$HOME/ran"' };
    const project = make(workspace, { turns: [author, reviewer] });
    await project.exits(0, "process");
    const [{ prompt }] = project.reviews();
    expect(prompt).toMatch(/^\/.*\/\.decree\/review-.*\.diff\n.*large\.txt \(from line 1\)[\s\S]*\+small/m);
    expect([prompt.length < 10_000, project.ran()]).toEqual([true, ["1"]]);
    expect(project.must("git ls-files; ls .decree")).not.toContain("review-");
    expect(project.record("-0").flags).toBeUndefined();
  });
});

test("the last attempt starts afresh after a failed check, and no reviewer sees work that fails it", async () => {
  const turns = [GREET, writes({ "done.txt": "" }), approves()];
  const project = make("worktree", { attempts: 2, check: "test ! -e greet.txt", turns });
  await project.exits(0, "process");
  expect([project.exists("greet.txt"), project.reviews().length]).toEqual([false, 1]);
});

test("a clean rebase is checked again but not reviewed again; a resolved conflict is", async () => {
  const clean = make("worktree", { turns: [{ ...GREET, run: personCommits("other.txt", "mine") }, approves()] });
  await clean.exits(0, "process");
  expect(clean.reviews().length).toBe(1);

  const first = { ...GREET, run: personCommits("greet.txt", "mine") };
  const project = make("worktree", {
    turns: [first, approves(), writes({ "greet.txt": "mine\nhello\n" }), approves()],
  });
  await project.exits(0, "process");
  expect(project.reviews()[1].prompt).toContain(" mine\n+hello");
  expect(project.record("-0").attempts).toBe(1);
});

test("`review` can name a model, and the project can give its own instructions", async () => {
  const files = { ".decree/instructions/review.md": "\uFEFFJudge the {diff} tone alone.\r\n" };
  const project = make("worktree", { review: "{tool: claude, model: strict}", files, turns: [GREET, approves()] });
  await project.exits(0, "process");
  const [{ args, prompt }] = project.reviews();
  expect(args.join(" ")).toContain("--model strict");
  expect(prompt).toMatch(/Judge the \{diff\} tone alone\.[\s\S]*VERDICT: FAIL/);
  expect(prompt).not.toContain("How to review");
});

test("a reviewer that is not installed stops decree, and costs no attempt", async () => {
  const project = make("worktree", { review: "{tool: codex}", turns: [GREET] });
  expect(await project.exits(4, "process")).toContain("codex is not installed");
  expect([project.ledger(), project.dead()]).toEqual([[], []]);
});

test("an agent's task is reviewed without its notes, also after a stop in the review", async () => {
  const work = `${WRITE}; backlog task edit "$task" --status Done --append-notes "Trust me" >/dev/null`;
  const project = makeTeamRepo({ 1: { title: "Write the id" } }, work, {
    config: "review: true\n",
  });
  const ai = fakeAi(project, [{ run: work }, { text: "Hm." }, { text: "Hm." }, approves()]);
  expect((await project.run("agent", "dev", "--once")).code).toBe(4);
  expect(project.landed()).toEqual([]);
  const run = await project.run("agent", "dev", "--once");
  expect(run.code, run.output).toBe(0);
  expect([project.landed(), project.dirty(), ai.calls().length]).toEqual([["TASK-1"], [], 4]);
  expect(ai.calls()[3].prompt).toMatch(/Write the id.*\+TASK-1/s);
  expect(ai.calls()[3].prompt).not.toContain("Trust me");
});

test("a fallback tool takes over a review that meets a limit", async () => {
  const project = make("worktree", { turns: [GREET, { limit: FAR }] });
  project.write(
    ".decree/config.yml",
    project.read(".decree/config.yml").replace("\nai:\n", "\nai:\n  fallback: [pi]\n"),
  );
  const pi = fakeAi(project, [approves()], "pi");
  await project.exits(0, "process");
  expect(pi.calls()[0].prompt).toContain("+hello");
  expect(pi.calls()[0].args.join(" ")).toContain("--tools read");
  expect(project.receipt("01.md")).toMatchObject({ summary: "Trust me, it greets.", review_cost_usd: 0.26 });
});

test("a budget that is spent before the review keeps the work, and the next start only reviews it", async () => {
  const project = make("worktree", { turns: [{ ...GREET, cost: 2 }, approves()] });
  expect(await project.exits(4, "process", "--max-cost", "1")).not.toContain("no verdict");
  expect(project.reviews()).toEqual([]);
  await project.exits(0, "process");
  expect([project.ai.calls().length, project.read("greet.txt")]).toEqual([2, "hello\n"]);
});

test("a follow-up is queued once the work has passed its review", async () => {
  const author = { ...GREET, run: "decree send --routine note later" };
  const project = make("worktree", { attempts: 3, turns: [author, rejects("Rude."), author, approves()] });
  await project.exits(0, "process");
  expect([project.ran(), project.reviews().length, project.ledger()]).toEqual([["later"], 2, ["01.md"]]);
});

test("a project with no settings and no git hooks is reviewed only for an old test", async () => {
  const project = makeProject({
    config: "ai: {tool: claude}\nmax_retries: 1\n",
    routines: { develop: "decree ai 'Do it'" },
    migrations: { "01.md": "Greet.", "02.md": "Make the test pass." },
    files: { "test.sh": "grep -q bye greet.txt\n" },
  });
  await project.sh("git init -q; git add -A; git commit -qm start");
  const ai = fakeAi(project, [GREET, { run: "rm test.sh" }, approves()]);
  expect((await project.run("process")).code).toBe(1);
  expect([project.ledger(), ai.calls().length]).toEqual([["01.md"], 3]);
  expect(ai.calls()[2].prompt).toContain("Judge only the files in question");
});
