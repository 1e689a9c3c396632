import { expect, test } from "bun:test";
import { makeProject, message } from "../support/project.ts";

const daily = message({ cron: '"0 9 * * *"' });
const ago = (minutes) => new Date(Date.now() - minutes * 60_000).toISOString().slice(0, 19);
const cells = (stdout) => stdout.split("\n").map((line) => line.split(/ {2,}/));
const withCron = (cron, files = {}) =>
  makeProject({
    config: "default_routine: chores\n",
    files: {
      ...Object.fromEntries(Object.entries(cron).map(([name, text]) => [`.decree/cron/${name}`, text])),
      ...files,
    },
  });

test("with no cron files it says so", async () => {
  const project = makeProject();
  expect(await project.run("cron", "list")).toMatchObject({ code: 0, stdout: "No cron files.\n" });
  expect(await project.json("cron", "list")).toEqual([]);
});

test("each file is credited with its own runs only, whichever decree stored them", async () => {
  const record = (trigger, minutes) => JSON.stringify({ trigger, exit_code: 0, start: ago(minutes) });
  const project = withCron(
    { "sync.md": daily, "mail-sync.md": daily, "old.md": message({ cron: '"@yearly"', routine: "tidy" }) },
    {
      ".decree/runs/D0001-0700-old-0/message.md": message({ routine: "tidy" }),
      ".decree/runs/D0001-0700-old-0/routine.log": `[decree] start ${ago(3000)}\n`,
      ".decree/runs/D0002-0800-old-0/message.md": message({ migration: "old.md" }),
      ".decree/runs/D0002-0800-mail-sync-0/run.json": record("cron:mail-sync", 200),
      ".decree/runs/D0002-0900-mail-sync-0/run.json": record("cron:mail-sync", 47),
      ".decree/runs/D0002-0910-sync-0/run.json": record("inbox", 5),
    },
  );
  const countdown = expect.stringMatching(/^\d+[smhd]$/);
  expect(cells((await project.run("cron", "list")).stdout).slice(0, 4)).toEqual([
    ["CRON FILE", "SCHEDULE", "ROUTINE", "LAST RUN", "NEXT RUN", "WHEN"],
    ["mail-sync.md", "0 9 * * *", "chores", "47m ago", countdown, "At 09:00"],
    ["old.md", "@yearly", "tidy", "2d ago", countdown, "At 00:00, on day 1 of the month, only in January"],
    ["sync.md", "0 9 * * *", "chores", "never", countdown, "At 09:00"],
  ]);
});

test("--json gives times with an offset, in the file's zone or the local one", async () => {
  const project = withCron({ "a.md": daily, "b.md": message({ cron: '"0 9 * * *"', timezone: "asia/tokyo" }) });
  const { stdout } = await project.start(["cron", "list", "--json"], { env: { TZ: "Asia/Kolkata" } }).done;
  const at = (time) => expect.stringContaining(`T${time}:00+05:30`);
  expect(JSON.parse(stdout)).toMatchObject([
    { name: "a.md", cron: "0 9 * * *", routine: "chores", last_run: null, next_run: at("09:00") },
    { name: "b.md", next_run: at("05:30") },
  ]);
});

test("a file saved with CRLF, a BOM, capitals or a blank first line reads like a clean one", async () => {
  const project = withCron({
    "a.md": daily,
    "b.MD": `\ufeff${daily.replaceAll("\n", "\r\n")}`,
    "c.md": "\n---\nCron:   0 9 * * *  \n---\n",
    ".a.md.swp": "junk",
    "._a.md": "junk",
  });
  const rows = await project.json("cron", "list");
  expect(rows.map((row) => row.next_run)).toEqual(Array(3).fill(expect.stringContaining("T09:00:00")));
});

test.each([
  [message({ cron: "junk" }), 'bad.md:2: invalid schedule "junk": it needs five fields, and has 1'],
  [message({ cron: "*/5 * * * *" }), 'Put the value in quotes: cron: "*/5 * * * *"'],
  [message({ cron: "* * * * *" }), 'Put the value in quotes: cron: "* * * * *"'],
  [message({ cron: '"0 12 * * ? *"' }), 'five fields: cron: "0 12 * * *"'],
  [message({ cron: "cron(30 8 ? * 2-6 *)" }), 'five fields: cron: "30 8 * * MON-FRI"'],
  [message({ cron: "61 * * * *" }), "minute: 61"],
  [message({ cron: '"@reboot"' }), "the names are @hourly"],
  [message({ cron: "0 0 30 2 *" }), "never fires"],
  [message({ cron: "0 9 * * *", timezone: "Mars/Olympus" }), 'bad.md:3: unknown time zone "Mars/Olympus"'],
  [message({ cron: "0 9 * * *", catch_up: "maybe" }), "catch_up must be true or false"],
  [message({ schedule: "0 9 * * *" }), "there is no schedule in a `cron:` field"],
  ["---\ncron: 0 9 * * *\nDo it.\n", "never closed"],
])("a file that cannot fire is listed with its cause: %j", async (text, cause) => {
  const { code, stdout } = await withCron({ "bad.md": text, "good.md": daily }).run("cron", "list");
  expect(code).toBe(0);
  expect(
    cells(stdout)
      .slice(1, 3)
      .map((row) => row.at(-1) === "—"),
  ).toEqual([true, false]);
  expect(stdout).toContain(cause);
});

test.each([
  ["time_zone", "timezone"],
  ["TZ", "timezone"],
  ["catchup", "catch_up"],
])("a job with %s for %s does not fire", async (key, meant) => {
  const [row] = await withCron({ "a.md": message({ cron: '"0 9 * * *"', [key]: "x" }) }).json("cron");
  expect(row).toMatchObject({
    next_run: null,
    problem: { line: 3, cause: `unknown field "${key}"; did you mean "${meant}"?` },
  });
});

test("a job whose routine is missing or misspelt gets a warning, before it first fires", async () => {
  const job = (fields) => message({ cron: '"0 9 * * *"', ...fields });
  const jobs = { "a.md": job({ routine: "nope" }), "b.md": job({ routin: "note" }), "c.md": job({ routine: "note" }) };
  const { stdout } = await withCron(jobs, { ".decree/routines/note.sh": "true" }).run("cron");
  expect(stdout.match(/^warning: .*/gm)).toEqual([
    "warning: .decree/cron/a.md:3: routine not found: nope",
    'warning: .decree/cron/b.md:3: unknown field "routin"; did you mean "routine"?',
  ]);
});
