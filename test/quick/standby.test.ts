import { expect, test } from "bun:test";
import fc from "fast-check";
import { isRunning, makeProject, message, waitFor } from "../support/project.ts";

// From its third quick run on, a script's bash has been started ahead of time. Nothing may tell the difference.
const numbered = (texts) => Object.fromEntries(texts.map((text, n) => [`${n + 10}.md`, text]));
const stoodBy = "grep -q BASH_ENV= /proc/$$/environ";
const onLinux = test.skipIf(process.platform !== "linux" || navigator.hardwareConcurrency < 2);

onLinux("a script sees the same variables, options and descriptors whether or not its bash stood by", async () => {
  const notes = fc.sample(fc.string({ unit: fc.constantFrom(..."a '\"\\$`\n;é*!", "$(touch x)") }), {
    seed: 5,
    numRuns: 20,
  });
  const project = makeProject({
    routines: {
      develop: `printf %s "$note" > "$message_dir/note"; ! ${stoodBy} || echo x >> stood-by
        { echo "$0 \${BASH_SOURCE[0]} $# $- $SHLVL $PWD \${gone-unset}"; compgen -v; [ ! -e /dev/fd/3 ] || echo fd3; } > "$message_dir/shell"`,
    },
    migrations: numbered(notes.map((note) => message({ note: JSON.stringify(note), gone: "~" }))),
    env: { gone: "inherited" },
  });
  expect((await project.run("process")).code).toBe(0);
  const each = (file) => notes.map((_, n) => project.read(`${project.runDir(`-${n + 10}-0`)}/${file}`));
  expect(project.lines("stood-by").length).toBeGreaterThan(0);
  expect([each("note"), new Set(each("shell")).size, project.exists("x")]).toEqual([notes, 1, false]);
});

test("a script that is edited between runs is read anew", async () => {
  const edit = 'echo "echo new >> notes" > next.sh; mv next.sh "$0"';
  const develop = `echo old >> notes; if [ "$DECREE_MIGRATION" = 15.md ]; then sleep 0.02; ${edit}; fi`;
  const project = makeProject({ routines: { develop }, migrations: numbered(Array(8).fill("")) });
  await project.run("process");
  expect(project.lines("notes")).toEqual([...Array(6).fill("old"), "new", "new"]);
});

onLinux.each(["true", "kill -9 $PPID"])(
  "a bash that stood by for nothing ends without running the script (%s)",
  async (last) => {
    const project = makeProject({ migrations: numbered(Array(8).fill("")) });
    const siblings = "ps -o pid= --ppid $PPID > pids";
    project.write(
      ".decree/routines/develop.sh",
      `echo x >> notes; if [ "$DECREE_MIGRATION" = 17.md ]; then ${siblings}; ${last}; fi`,
    );
    await project.run("process");
    await waitFor(() => !project.lines("pids").some((pid) => isRunning(pid.trim())));
    expect(project.lines("notes")).toHaveLength(8);
  },
);

test.each([
  ["the user's own BASH_ENV", { env: { BASH_ENV: "rc" }, files: { rc: "seen=rc" } }, "rc"],
  ["a bash that ignores BASH_ENV", { env: { POSIXLY_CORRECT: "1" } }, "none"],
])("with %s, every script still runs once and in full", async (_, spec, seen) => {
  const project = makeProject({
    ...spec,
    routines: { develop: 'echo "${seen-none}" >> notes' },
    migrations: numbered(Array(6).fill("")),
  });
  await project.run("process");
  expect(project.lines("notes")).toEqual(Array(6).fill(seen));
});
