import { expect, test } from "bun:test";
import { statSync } from "node:fs";
import { secretMasker } from "../../src/os/secrets.ts";
import { isRunning, makeProject, message } from "../support/project.ts";
import { makeRepo, passes } from "../support/repo.ts";
import { makeWorktreeRepo } from "../support/worktrees.ts";

const KEY = "sk-live-4f9a/77+c1d2e3";
const develop = (fields, body) => message({ routine: "develop", review: false, ...fields }, body);

test.each([
  [
    "SHOP_API_KEY",
    "GH_TOKEN",
    "db_password",
    "PGPASSWORD",
    "AWS_SECRET_ACCESS_KEY",
    "MYSQL_PWD",
    "SENTRY_DSN",
    "apiKey",
    "PAGERDUTY_ROUTING_KEY",
  ],
])("the values of secret-looking variables are masked, and of no others", (...names) => {
  for (const name of names) expect(secretMasker({ [name]: KEY })(`a ${KEY}.`)).toBe(`a [masked ${name}].`);
  for (const name of [
    "PWD",
    "PATH",
    "GIT_AUTHOR_NAME",
    "SSH_AUTH_SOCK",
    "TOKEN_FILE",
    "KEYBOARD",
    "GIT_CONFIG_KEY_0",
    "SORT_KEY",
  ])
    expect(secretMasker({ [name]: KEY })(KEY)).toBe(KEY);
  const mask = secretMasker({ DB_URL: "pg://me:hunter22@db/x", USE_TOKEN: "true", DB_PASSWORD: "postgres" });
  expect(mask("hunter22 at db is true postgres")).toBe("[masked DB_URL] at db is true postgres");
});

test("no form of a secret outlasts masking, and masking twice changes nothing", () => {
  let seed = 7;
  const next = (n) => {
    seed = (seed * 48271) % 2147483647;
    return seed % n;
  };
  const word = (length) => Array.from({ length }, () => 'ab$&(\\"é.*'[next(10)]).join("");
  for (let round = 0; round < 300; round++) {
    const short = word(8);
    const env = { A_KEY: short, B_KEY: `${short}${word(6)}`, C_KEY: `${word(20)}\n${word(20)}` };
    const forms = Object.values(env).flatMap((each) => [
      ...each.split("\n"),
      JSON.stringify(each),
      encodeURIComponent(each),
    ]);
    const mask = secretMasker(env);
    const masked = mask(forms.join(" "));
    expect(masked).toMatch(/^("?\[masked [ABC]_KEY\]"? ?)+$/);
    expect(mask(masked)).toBe(masked);
  }
});

test("a secret that a check or the AI prints stays in the run folder, which is private", async () => {
  const check = `'echo "bad key $SHOP_API_KEY"; test -e second'`;
  const said = `I used ${KEY}.\nCOMMIT: Use ${KEY}\nVERDICT: PASS`;
  const project = makeWorktreeRepo({
    env: { SHOP_API_KEY: KEY },
    migrations: { "01.md": develop({ check }, `# Try ${KEY}\n`), "02.md": develop({ max_retries: 1 }) },
    turns: [
      passes({ write: { first: "x" } }),
      { write: { second: "x" }, text: said },
      { text: `${"x".repeat(190)}${KEY}\nVERDICT: FAIL` },
    ],
  });
  await project.exits(1, "process");
  expect(project.ai.calls()[1].prompt).toContain("bad key [masked SHOP_API_KEY]");
  // The morning's shell need not have the variable.
  const report = async (...args) =>
    (await project.start(["report", ...args], { env: { SHOP_API_KEY: "" } }).done).stdout;
  const copies = [...project.ai.calls().map(({ prompt }) => prompt), project.must("git log; cat .decree/receipts/*")];
  for (const text of [...copies, await report(), await report("--json")]) expect(text).not.toContain(KEY.slice(0, 8));
  expect(project.read(`${project.runDir("01-0")}/routine.log`)).toContain(KEY);
  expect(statSync(project.path(project.runDir("01-0"))).mode & 0o777).toBe(0o700);
});

test("a switch or a placeholder in .env is not masked where a message sets it", async () => {
  const settings = ["AUTH_ENABLED=true", "REDIS_PASSWORD=null", "POSTGRES_PASSWORD=postgres"];
  const project = makeWorktreeRepo({
    files: { ".gitignore": ".env\n", ".env": settings.join("\n") },
    migrations: { "01.md": develop({}, `Set ${settings.join(" ")}.\n`) },
    turns: [passes({ write: { first: "x" } })],
  });
  await project.exits(0, "process");
  expect(project.ai.calls()[0].prompt).toContain(settings.join(" "));
});

test("a run folder that its routine deleted comes back private", async () => {
  const project = makeProject({ routines: { develop: "rm -r .decree/runs; echo gone" }, migrations: { "1.md": "x" } });
  await project.run("process");
  expect(statSync(project.path(project.runDir(""))).mode & 0o777).toBe(0o700);
});

test("what the AI or the check left running is ended with it, and what the routine left is not", async () => {
  const serve = (name, how = "") => `${how} sleep 60 >/dev/null 2>&1 & echo $! >"$HOME/${name}"`;
  const project = makeRepo({
    routines: { work: `${serve("routine")}; decree ai work` },
    migrations: { "01.md": message({ routine: "work", check: `'${serve("check")}; ${serve("daemon", "setsid")}'` }) },
    turns: [{ run: serve("ai", "setsid") }],
  });
  await project.exits(0, "process");
  const pids = ["ai", "check", "daemon", "routine"].map((name) => Number(project.read(project.inHome(name))));
  const running = pids.map(isRunning);
  for (const pid of pids.filter(isRunning)) process.kill(pid);
  expect(running).toEqual([false, false, false, true]);
});

test("a passing check's output goes only to the log, and a failing one's is shown too", async () => {
  const project = makeProject({
    config: `check: 'echo "said $((40 + DECREE_ATTEMPT))"; [ $DECREE_ATTEMPT = 2 ]'`,
    routines: { develop: "" },
    migrations: { "1.md": "x" },
  });
  expect((await project.run("process")).output.match(/said 4\d/g)).toEqual(["said 41"]);
  expect((await project.run("log")).stdout).toContain("said 42");
});

test("a secret in a title reaches no file name, and so no run's id or commit", async () => {
  const key = "9f8e7d6c5b4a39281706f5e4";
  const project = makeWorktreeRepo({ env: { SHOP_API_KEY: key } });
  await project.exits(0, "send", "--routine", "sh", "--set", "workspace=worktree", `touch a # ${key}`);
  await project.exits(0, "process");
  const shown = [await project.exits(0, "new", `Revoke ${key}`), await project.exits(0, "report")];
  expect([project.landed(), ...shown, project.must("git log")].join()).toMatch(/^a,(?!.*9f8e7d)/s);
});
