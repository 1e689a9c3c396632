import { expect, test } from "bun:test";
import { renameSync } from "node:fs";
import { makeProject, message } from "../support/project.ts";

/** Notes its own name, then queues one follow-up for each name in its `next` field: `a:x` gives a the next `x`. */
const step = `echo "\${name:-root}" >> notes
[ ! -e "fail-\${name:-root}" ]
for child in \${next:-}; do
  printf -- '---\\nroutine: step\\nname: %s\\nnext: "%s"\\n---\\n' "\${child%%:*}" "$(echo "$child" | cut -s -d: -f2-)" > ".decree/outbox/\${child%%:*}.md"
done`;
const root = (next) => message({ routine: "step", next: `"${next}"` });

test("chains run depth first, each step with its own id, before the next migration", async () => {
  const project = makeProject({ routines: { step }, migrations: { "1.md": root("c a:a1 b:b1"), "2.md": root("") } });
  expect((await project.run("process")).code).toBe(0);
  expect(project.lines("notes")).toEqual(["root", "a", "a1", "b", "b1", "c", "root"]);
  const names = [1, 2, 3, 4, 5].map(
    (seq) => /name: (\w+)/.exec(project.read(`${project.runDir(`-1-${seq}`)}/message.md`))[1],
  );
  expect(names).toEqual(["a", "a1", "b", "b1", "c"]);
  expect([project.runs().length, project.inbox(), project.record("-1-2").trigger]).toEqual([7, [], "chain"]);
});

test("max_depth limits depth, not siblings", async () => {
  const siblings = Array.from({ length: 12 }, (_, n) => `s${n + 10}`);
  const project = makeProject({
    config: "max_depth: 2\n",
    routines: { step },
    migrations: { "1.md": root(`a:deep ${siblings.join(" ")}`) },
  });
  const { code, stderr } = await project.run("process");
  expect([code, project.ledger(), project.list(".decree/outbox/dead")]).toEqual([1, [], ["deep.md"]]);
  expect(stderr).toContain("MaxDepthExceeded");
  expect(project.lines("notes")).toEqual(["root", "a", ...siblings]);
});

test("max_chain_messages bounds a chain that keeps branching", async () => {
  const routines = { develop: "echo x >> notes; echo a > .decree/outbox/a.md; echo b > .decree/outbox/b.md" };
  const project = makeProject({ config: "max_chain_messages: 7\n", routines, migrations: { "1.md": "" } });
  expect((await project.run("process")).stderr).toContain("max_chain_messages");
  expect(project.lines("notes")).toHaveLength(7);
});

test("a broken outbox file is refused whole, and its parent runs once", async () => {
  const develop =
    "echo x >> notes; printf -- '---\\na: [\\n---\\n' > .decree/outbox/bad.md; touch .decree/outbox/data.txt";
  const project = makeProject({ routines: { develop }, migrations: { "1.md": "" } });
  const { code, stderr } = await project.run("process");
  expect([code, project.lines("notes"), project.read(".decree/outbox/dead/bad.md")]).toEqual([
    1,
    ["x"],
    "---\na: [\n---\n",
  ]);
  expect(stderr).toMatch(/data.txt: this is not a .md file[\s\S]*bad.md:2: invalid YAML/);
  expect(project.record("-1-0").refused).toEqual([{ file: "bad.md", reason: expect.stringContaining("invalid YAML") }]);
});

test("only the successful attempt's outbox counts, and the rest is set aside", async () => {
  const develop = 'echo "$seq" >> notes; [ "$DECREE_ATTEMPT" = 2 ] || { echo x > .decree/outbox/failed.md; exit 1; }';
  const project = makeProject({
    routines: { develop },
    migrations: { "1.md": "" },
    files: { ".decree/outbox/stale.md": "x" },
  });
  expect((await project.run("process")).code).toBe(0);
  expect(project.lines("notes")).toEqual(["0", "0"]);
  expect(project.list(`${project.runDir("-1-0")}/outbox-unsent`)).toEqual(["failed.md", "stale.md"]);
});

test("a follow-up inherits no fields, cannot forge its identity, and finds its parent's files", async () => {
  const project = makeProject({
    routines: {
      first: `echo artifact > "$message_dir/out"
        printf -- '---\\nroutine: second\\nid: x\\nchain: y\\nseq: 9\\nmigration: 9.md\\nfrom: %s\\n---\\n' "$message_file" > .decree/outbox/n.md`,
      second:
        'echo "$seq ${colour:-none} $DECREE_TRIGGER $(cat "$DECREE_PARENT_DIR/out") $(tail -n 1 "$from")" >> notes',
    },
    migrations: { "1.md": message({ routine: "first", colour: "red" }, "parent\n") },
  });
  await project.run("process");
  expect([project.lines("notes"), project.ledger()]).toEqual([["1 none chain artifact parent"], ["1.md"]]);
});

test.each([
  ["retry", ["root", "a", "a", "a1", "b", "root"]],
  ["skip", ["root", "a", "b", "root"]],
])("a migration's dead follow-up holds everything behind it until %s", async (command, order) => {
  const project = makeProject({
    config: "max_retries: 1\n",
    routines: { step },
    migrations: { "1.md": root("a:a1 b"), "2.md": root("") },
    files: { "fail-a": "" },
  });
  expect(await project.run("process")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("[Migration 1/2: 1.md] FAILED"),
  });
  await project.sh(`rm -r fail-a ${project.state()}`);
  expect(await project.run("process")).toMatchObject({ code: 1, stderr: expect.stringContaining("decree retry D") });
  expect(project.lines("notes")).toEqual(["root", "a"]);
  expect((await project.run(command, project.dead()[0])).code).toBe(0);
  expect((await project.run("process")).code).toBe(0);
  expect([project.lines("notes"), project.ledger(), project.dead()]).toEqual([order, ["1.md", "2.md"], []]);
});

test("other dead letters hold nothing up, and make process exit 1 once", async () => {
  const project = makeProject({
    routines: { step },
    inbox: { "x.md": root("a b") },
    migrations: { "1.md": root("") },
    files: { "fail-a": "" },
  });
  expect((await project.run("process")).code).toBe(1);
  expect(project.lines("notes")).toEqual(["root", "a", "a", "a", "b", "root"]);
  expect((await project.run("process")).code).toBe(0);
});

test("a dead letter moved back runs anew under its id, and keeps its old logs and record", async () => {
  const project = makeProject({
    config: "max_retries: 2\n",
    routines: { develop: 'echo "try $DECREE_ATTEMPT"; test -e fixed' },
  });
  await project.run("send", "do it");
  await project.run("process");
  const [[name], dir] = [project.dead(), project.runDir("-0")];
  const old = [project.read(`${dir}/routine.log`), project.read(`${dir}/run.json`)];
  renameSync(project.path(`.decree/inbox/dead/${name}`), project.path(`.decree/inbox/${name}`));
  project.write("fixed", "");
  expect((await project.run("process")).code).toBe(0);
  expect([project.read(`${dir}/routine.log`), project.read(`${dir}/run-1.json`)]).toEqual(old);
  expect(project.read(`${dir}/routine-3.log`)).toContain("try 1");
  expect([project.runs().length, project.record("-0").outcome, project.record("-0").attempts]).toEqual([1, "done", 1]);
});

test("send queues in order, keeps text as text, and inside a routine queues a follow-up", async () => {
  const project = makeProject({
    routines: {
      develop: 'printf "%s|%s|%s\\n" "$seq" "${note:-}" "$(tail -n 1 "$message_file")" >> notes',
      parent: "cd /; decree send one; decree send two",
    },
  });
  await project.run("send", "--set", 'note=a: "b" $(touch x) #c', "- zebra, first");
  await project.run("send", "--routine", "parent");
  await project.start(["send"], { input: "---\r\nnote: piped\r\n---\r\napple\n" }).done;
  await project.run("send", "---\nroutine: nope\n---\nonly text");
  expect((await project.run("process")).code).toBe(0);
  expect(project.lines("notes")).toEqual([
    '0|a: "b" $(touch x) #c|- zebra, first',
    "1||one",
    "2||two",
    "0|piped|apple",
    "0||only text",
  ]);
  expect(project.runDir("-zebra-first-0")).toMatch(/D0001-\d{4}-zebra-first-0$/);
  expect((await project.run("send")).code).toBe(2);
  expect((await project.start(["send"], { input: "x".repeat(11 << 20) }).done).stderr).toContain("10 MiB");
});
