import { expect, test } from "bun:test";
import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { makeProject, message, repoRoot, waitFor } from "../support/project.ts";
import { FAR, forRoutine, HOLD, makeRepo, startHeld, startWaiting, stop } from "../support/repo.ts";
import { makeWorktreeRepo, shell } from "../support/worktrees.ts";

const NOTIFY = `notify: 'cat >~/report; echo "$DECREE_EVENT $DECREE_SUMMARY" >>~/notices'\n`;
const configure = (text) => text + NOTIFY;
const notices = (project) => project.lines("../home/notices");
const events = (project) => notices(project).map((line) => line.split(" ")[0]);
const one = { "01.md": forRoutine("develop", "# One") };

test("a dead letter and the end are told once each, with the report, and with no secret", async () => {
  const routines = { fail: 'echo "error: bad $API_TOKEN"; false' };
  const inbox = { "a.md": forRoutine("fail", "x") };
  const project = makeRepo({ configure, routines, inbox, env: { API_TOKEN: "s3cr3t-value-1234" } });
  await project.exits(1, "process");
  await project.exits(0, "process");
  expect(events(project)).toEqual(["dead", "finished"]);
  expect(project.read("../home/report")).toContain("decree retry");
  expect(notices(project)[0]).toContain("bad [masked API_TOKEN]");
});

test("a long wait is told once across restarts, and only Ctrl-C is not an end to tell of", async () => {
  const project = makeRepo({ configure, turns: [{ limit: FAR }], migrations: one });
  const first = await startWaiting(project);
  await waitFor(() => events(project).length > 0);
  await stop(first);
  await stop(await startWaiting(project), "SIGTERM");
  expect(events(project)).toEqual(["waiting", "finished"]);
});

test("a stop is told once until work has gone on", async () => {
  const project = makeRepo({ configure, migrations: { "02.md": message({ draft: true }) } });
  await project.exits(4, "process");
  await project.exits(4, "process");
  expect(events(project)).toEqual(["stopped", "finished"]);
  project.write(".decree/migrations/01.md", forRoutine("note", "x"));
  await project.exits(4, "process");
  expect(events(project).slice(2)).toEqual(["stopped", "finished"]);
});

test("a paused landing is told once", async () => {
  const migrations = { "01.md": shell("echo work >app") };
  const project = makeWorktreeRepo({ config: NOTIFY, files: { app: "" }, migrations });
  project.write("app", "mine");
  await project.exits(4, "process");
  await project.exits(4, "process");
  expect(notices(project)).toEqual([expect.stringMatching(/^waiting .*app/), expect.stringMatching(/^finished /)]);
});

test("a cron file that cannot fire is told once across a daemon's restart", async () => {
  const project = makeRepo({ configure, files: { ".decree/cron/a.md": message({ cron: "never" }) } });
  for (const _ of [1, 2]) {
    const daemon = project.start(["daemon"]);
    await waitFor(() => daemon.seen.stderr.includes("invalid schedule") && events(project).length > 0);
    await stop(daemon, "SIGTERM");
  }
  expect(notices(project)).toEqual([expect.stringMatching(/^problem .*cron\/a\.md/)]);
});

test("a dead letter is told once if decree is killed before it has finished with it", async () => {
  const hooked = (text) => configure(text).replace('onDeadLetter: ""', "onDeadLetter: hold");
  const routines = { fail: "false", hold: HOLD };
  const project = makeRepo({ configure: hooked, routines, inbox: { "a.md": forRoutine("fail", "x") } });
  const running = await startHeld(project);
  await waitFor(() => events(project).length > 0);
  running.kill("SIGKILL");
  project.release();
  await project.exits(0, "process");
  expect(events(project)).toEqual(["dead", "finished"]);
});

test("a command that fails changes nothing", async () => {
  const project = makeProject({ config: "notify: echo no >&2; exit 9" });
  const warning = expect.stringContaining("the notify command exited with code 9 (no)");
  expect(await project.run("process")).toMatchObject({ code: 0, stderr: warning });
});

test.if(Bun.which("curl") && Bun.which("jq"))("the manual's recipes deliver the summary as text", async () => {
  const received = [];
  using server = Bun.serve({
    hostname: "127.0.0.1",
    port: 0,
    async fetch(request) {
      received.push({ title: request.headers.get("title"), body: await request.text() });
      return new Response();
    },
  });
  const page = readFileSync(join(repoRoot, "docs/control.md"), "utf8");
  const [, , desktop] = await Array.fromAsync(page.matchAll(/```yaml\n(.*?)```/gs), async ([, config]) => {
    const project = makeProject({
      config,
      migrations: { '01-"$(a)".md': message({ routine: "a" }) },
      routines: { a: "false" },
      programs: { "notify-send": 'echo "$2: $3" >>~/notices' },
      env: { WEBHOOK_URL: server.url.href, NTFY_URL: server.url.href },
    });
    for (const name of ["curl", "jq"]) symlinkSync(Bun.which(name), join(project.bin, name));
    expect((await project.run("process")).stderr).not.toContain("notify");
    return project;
  });
  const summary = '01-"$(a)".md is a dead letter: the routine exited with code 1';
  expect(JSON.parse(received[0].body).text).toStartWith(`${summary}\n\n#`);
  expect(received[2]).toEqual({ title: "decree: dead", body: summary });
  expect(notices(desktop)[0]).toBe(`decree dead: ${summary}`);
});
