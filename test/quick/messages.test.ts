import { expect, test } from "bun:test";
import { mkdirSync, utimesSync } from "node:fs";
import fc from "fast-check";
import { orProblem } from "../../src/os/user-error.ts";
import { projectAt } from "../../src/project/layout.ts";
import { composeMessage, formatMessage, parseMessage } from "../../src/project/messages/message.ts";
import { chainNamer } from "../../src/runs/new-ids.ts";
import { makeProject, message, scratchDir } from "../support/project.ts";

const seeded = { seed: 7, numRuns: 1500 };
const values = (fields) => Object.fromEntries([...fields].map(([key, { value }]) => [key, value]));
const yamlish = fc.string({
  unit: fc.constantFrom(..."ab01 :-#,.'\"[]{}*&!|>~?%@\\\t\n\r", "null", "true", "---", "é", ": ", "\n  "),
});

test("fields reach the routine as they were written", async () => {
  const fields = {
    a: "007",
    b: "1.10",
    c: "yes",
    d: "2027-01-02",
    e: "12345678901234567890",
    f: "[x, 1.10, 007, true]",
    g: "{k: v}",
    h: "~",
    i: "|\n  two\n  lines",
  };
  const project = makeProject({
    routines: { develop: 'printf "%s\\n" "$a" "$b" "$c" "$d" "$e" "$f" "$g" "${h-unset}" "$i" > notes' },
    migrations: { "1.md": message(fields) },
    env: { h: "inherited" },
  });
  await project.run("process");
  expect(project.lines("notes")).toEqual([
    "007",
    "1.10",
    "yes",
    "2027-01-02",
    "12345678901234567890",
    '["x",1.10,"007",true]',
    '{"k":"v"}',
    "unset",
    "two",
    "lines",
  ]);
  const stored = parseMessage(project.read(`${project.runDir("-0")}/message.md`), "m");
  expect(values(stored.fields)).toMatchObject(values(parseMessage(message(fields), "m").fields));
});

test("fields cannot replace variables that decree or the shell relies on", async () => {
  const project = makeProject({
    routines: { develop: 'env | grep -c "=/evil" > notes || true' },
    migrations: {
      "1.md": message(
        Object.fromEntries(
          ["PATH", "message_dir", "DECREE_ATTEMPT", "BASH_ENV", "LD_PRELOAD"].map((key) => [key, "/evil"]),
        ),
      ),
    },
  });
  const { stderr } = await project.run("process");
  expect([project.lines("notes"), stderr.match(/^warning: .decree\/migrations\/1.md:\d: the field/gm).length]).toEqual([
    ["0"],
    5,
  ]);
});

test.each([
  ["CRLF and a BOM", "\ufeff---\r\nroutine: other\r\n---\r\nx\r\n"],
  ["a blank line first, and stray spaces", "\n \n--- \nroutine:   other  \n\n---  \nx\n"],
  ["another letter case", "---\nRoutine: Other\n---\nx\n"],
  ["no final newline", "---\nroutine: other.sh\n---"],
])("front matter saved with %s is read as usual", async (_, text) => {
  const project = makeProject({
    routines: { develop: "exit 1", other: "" },
    migrations: { "1.md": text, "._1.md": "\0", ".#1.md": "", "1.md~": "" },
  });
  const stderr = text.endsWith("---") ? expect.stringMatching(/^warning: empty, .*\n.*\n$/) : "";
  expect(await project.run("process")).toMatchObject({ code: 0, stderr });
  expect([project.record("-0").routine, project.ledger()]).toEqual(["other", ["1.md"]]);
});

test.each(
  [
    ["---\nroutine: other\nx\n", "1.md:1: the front matter is never closed"],
    ["---\nrutine: other\n---\n", '1.md:2: unknown field "rutine"; did you mean "routine"?'],
    ["---\nroutine:other\n---\n", "1.md:2: the front matter is not `key: value` lines"],
    ["---\ntitle: Fix: this\n---\n", 'title: "Fix: this"'],
    ["---\ndraft: maybe\n---\n", "1.md:2: draft must be true or false"],
    [message({ big: "x".repeat(103_000) }), '1.md:2: the field "big" is over the limit of 100 KiB'],
    [message({ big: "x".repeat(1_100_000) }), "1.md:2: the front matter is over the limit of 1 MiB"],
    ["x".repeat((10 << 20) + 1), "1.md: the file is over the limit of 10 MiB"],
    [Buffer.from("\ufeff# Title", "utf16le"), "1.md: this is not UTF-8 text"],
    [
      message(
        Object.fromEntries(
          [..."abcdefghi"].map((key, n) => [key, `&k${n} [${Array(9).fill(n ? `*k${n - 1}` : "x")}]`]),
        ),
      ),
      "alias",
    ],
  ].map(([text, cause]) => ({ text, cause })),
)("a doubtful migration is met with: $cause", async ({ text, cause }) => {
  const project = makeProject({ routines: { develop: "" }, migrations: { "1.md": text } });
  expect((await project.run("process")).stderr).toContain(cause);
});

test("dropped files run in name order, with ids made from their names", async () => {
  const inbox = {
    "bb.md": "",
    "bug-123.md": "",
    "aa.md": "",
    "D0007-1200-old-3.md": "",
    "own.md": message({ id: "mine", chain: "c", seq: 4 }),
  };
  const project = makeProject({ routines: { develop: 'echo "$message_id $seq" >> notes' }, inbox });
  await project.run("process");
  expect(project.lines("notes").map((line) => line.replace(/^D000[78]-(?!1200-old)\d{4}-/, ""))).toEqual([
    "D0007-1200-old-3 3",
    "aa-0 0",
    "bb-0 0",
    "bug-123-0 0",
    "mine 4",
  ]);
});

test("a broken or escaping inbox file is dead-lettered whole, with its reason, and the rest go on", async () => {
  const inbox = {
    "a.md": "---\na: [\n---\nx",
    "b.md": message({ id: "../../out", chain: "c", seq: 0, routine: "develop" }),
    "c.md": message({ routine: "../../x" }),
    "d.md": "",
  };
  const project = makeProject({ routines: { develop: "" }, inbox, files: { "x.sh": "touch ran" } });
  for (const name of Object.keys(inbox)) utimesSync(project.path(`.decree/inbox/${name}`), 1, 1);
  expect((await project.run("process")).code).toBe(1);
  expect(["-a-0", "-b-0", "-c-0", "-d-0"].map((id) => project.record(id).reason)).toEqual([
    expect.stringContaining(".decree/inbox/a.md:2: invalid YAML"),
    expect.stringContaining('invalid id "../../out"'),
    expect.stringContaining("routine not found: ../../x"),
    undefined,
  ]);
  expect(
    project
      .dead()
      .slice(0, 2)
      .map((name) => project.read(`.decree/inbox/dead/${name}`)),
  ).toEqual([inbox["a.md"], inbox["b.md"]]);
  expect(project.list(".")).toEqual([".decree", "x.sh"]);
});

test("ids are never given out twice, and the day counter follows the date and the clock", () => {
  const project = projectAt(scratchDir());
  const at = (text) => {
    const { id } = chainNamer(project)("job", new Date(text).getTime());
    mkdirSync(`${project.runs}/${id}`, { recursive: true });
    return id;
  };
  const times = ["01T09:00", "01T09:00", "01T23:00", "02T08:00", "03T08:00", "03T07:00"].map((time) =>
    at(`2027-01-${time}`),
  );
  expect(times).toEqual([
    "D0001-0900-job-0",
    "D0001-0900-job_2-0",
    "D0001-2300-job-0",
    "D0002-0800-job-0",
    "D0003-0800-job-0",
    "D0004-0700-job-0",
  ]);
});

test("any field and body are read back exactly as they were written", () => {
  const text = fc.oneof(yamlish, fc.string({ unit: "grapheme" }));
  fc.assert(
    fc.property(fc.dictionary(fc.stringMatching(/^k[\w -]{0,5}$/), text), text, (fields, body) => {
      const read = parseMessage(formatMessage(composeMessage("m", fields, body)), "m");
      expect([values(read.fields), read.body]).toEqual([{ ...fields }, body]);
    }),
    seeded,
  );
});

test("scalars stay as they were typed, in keys, in lists and through a merge", () => {
  const yaml = "007: 007\nnull: ~\n1.10: [1.10, 007, True, true, null, {2: '3'}]\nbase: &b {n: 0x1f}\n<<: *b\n";
  expect(values(parseMessage(`---\n${yaml}---\n`, "m").fields)).toEqual({
    "007": "007",
    null: undefined,
    "1.10": '[1.10,"007","True",true,null,{"2":"3"}]',
    base: '{"n":"0x1f"}',
    n: "0x1f",
  });
});

test("no front matter crashes the parser, and what it accepts survives being written again", () => {
  fc.assert(
    fc.property(fc.array(yamlish, { maxLength: 3 }), (parts) => {
      const text = `---\n${parts.map((part, n) => `k${n}: ${part}`).join("\n")}\n---\n`;
      const { value: read, problem } = orProblem(() => parseMessage(text, "m"));
      if (problem) return expect(problem).toMatchObject({ file: "m", line: expect.any(Number) });
      expect(values(parseMessage(formatMessage(read), "m").fields)).toEqual(values(read.fields));
    }),
    { ...seeded, numRuns: 4000 },
  );
});

const fieldsOf = (count, value) => Object.fromEntries(Array.from({ length: count }, (_, n) => [`f${n}`, value]));

test.each([
  ["10 MiB", "x".repeat(10 << 20)],
  ["1 MiB of front matter, which grows when it is quoted", message(fieldsOf(20, `a${'"'.repeat(52_400)}`))],
  ["5,000 fields", message(fieldsOf(5000, "x"))],
])("a message of %s is still runnable with decree's own header on it", async (_, text) => {
  const develop = `echo "$seq" >>tries; [ -e "go-$seq" ]; [ "$seq" = 1 ] || cp text .decree/outbox/next.md`;
  const spec = { config: "max_retries: 1", routines: { develop }, migrations: { "1.md": text }, files: { text } };
  const project = makeProject(spec);
  for (const seq of [0, 1]) {
    expect((await project.run("process")).code).toBe(1);
    project.write(`go-${seq}`, "");
    await project.run("retry");
  }
  expect(await project.run("process")).toMatchObject({ code: 0 });
  expect(project.lines("tries")).toEqual(["0", "0", "1", "1"]);
  expect(project.runs()).toHaveLength(2);
});

test("a stored migration loses a second header only if that repeats the first", () => {
  const stored = (body) => parseMessage(message({ id: "c-0", routine: "a", migration: "1.md" }, body), "m").body;
  expect(stored("---\nroutine: a\n---\nDo it.\n")).toBe("Do it.\n");
  expect(stored("---\nkind: Service\n---\nDeploy that.\n")).toBe("---\nkind: Service\n---\nDeploy that.\n");
});

test("send refuses a header that passes its limit only once it is quoted", async () => {
  const project = makeProject();
  const fields = Object.fromEntries([1, 2, 3, 4, 5, 6].map((n) => [`f${n}`, `'${'"'.repeat(99_000)}'`]));
  const { code, stderr } = await project.start(["send"], { input: message(fields) }).done;
  expect(stderr).toContain("the front matter is over the limit of 1 MiB");
  expect(code).toBe(1);
  expect(project.inbox()).toEqual([]);
});
