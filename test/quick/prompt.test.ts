import { expect, test } from "bun:test";
import { makeProject, message, startInTerminal } from "../support/project.ts";

const withPrompt = (text, spec = {}) =>
  makeProject({ ...spec, files: { ".decree/prompts/plan.md": text, ...spec.files } });
const RECORDS_ARGUMENTS = `printf '%s\\0' "$@" >arguments; echo "AI is listening"; read -r line; echo "$line" >typed`;

async function press(project, key, args = ["prompt", "plan"]) {
  const terminal = startInTerminal(project, args);
  await terminal.sees("any other key quits");
  terminal.type(key);
  return terminal;
}

test("fills every placeholder once, and leaves other braces alone", async () => {
  const project = withPrompt("{migrations}\n{processed}\n{routines}\n{config}{other} {processed}\n", {
    config: "routines:\n  off:\n    enabled: false\n",
    routines: { develop: "true", off: "true" },
    migrations: {
      "01-a.md": `\ufeff${message({ routine: "develop" }, "\r\n# Use {config} and $&\r\n")}`,
      "02-b.md": "---\na: [\n---\nBroken header",
    },
    files: { ".decree/processed.md": "01-a.md" },
  });
  expect((await project.run("prompt", "Plan.md")).stdout).toBe(
    "- 01-a.md: Use {config} and $&\n- 02-b.md: Broken header\n01-a.md\n- develop: Does a test's work.\n" +
      "routines:\n  off:\n    enabled: false\n{other} 01-a.md\n",
  );
});

test("empty lists read None yet", async () => {
  const { text } = await withPrompt("{migrations}|{processed}|{routines}").json("prompt", "plan");
  expect(text).toBe("None yet|None yet|None yet");
});

test("lists the project's and the shared templates, cut between characters", async () => {
  const project = withPrompt(`\n\n${"a".repeat(59)}éé`, {
    config: 'routine_source: "~/.decree/routines"',
    files: {
      "../home/.decree/prompts/plan.md": "Hidden",
      "../home/.decree/prompts/audit.md": "# Audit",
      ".decree/prompts/.#plan.md": "Stray",
    },
  });
  expect((await project.run("prompt")).stdout).toBe(`  audit  # Audit\n  plan   ${"a".repeat(59)}é\n`);
  expect((await project.json("prompt")).map(({ shared }) => shared)).toEqual([true, false]);
  expect(await makeProject().run("prompt")).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("No prompts found"),
  });
});

test("an unknown name gets a suggestion or the list", async () => {
  const project = withPrompt("x");
  const [near, far] = [await project.run("prompt", "pln"), await project.run("prompt", "../router")];
  expect(near).toMatchObject({ code: 1, stderr: "error: unknown prompt 'pln'\n  Did you mean 'plan'?\n" });
  expect(far.stderr).toContain("Available prompts: plan");
});

const TEXT = 'It\'s `date` and $(date)\n"quoted"\n';

test.each([
  ["claude --model big", ["--model", "big", "--", TEXT]],
  ["opencode", [`--prompt=${TEXT}`]],
  ["copilot", [`--interactive=${TEXT}`]],
  ["other", [TEXT]],
  ['other --ask "{prompt}" --tui', ["--ask", TEXT, "--tui"]],
])("Enter starts %s with the prompt and the keyboard", async (command, expected) => {
  const config = `commands:\n  ai_interactive: ${JSON.stringify(command)}`;
  const project = withPrompt(TEXT, { config, programs: { [command.split(" ")[0]]: RECORDS_ARGUMENTS } });
  const terminal = await press(project, "\r");
  await terminal.sees("AI is listening");
  terminal.type("hello\r");
  expect(await terminal.exited).toBe(0);
  expect(project.read("arguments").split("\0").slice(0, -1)).toEqual(expected);
  expect(project.read("typed")).toBe("hello\n");
});

test("a prompt too long for an argument is passed as a file", async () => {
  const long = "word ".repeat(30_000);
  const project = withPrompt(long, { config: "ai:\n  tool: pi", programs: { pi: 'echo "$1" >arguments' } });
  expect(await (await press(project, "\r")).exited).toBe(0);
  expect(project.read("arguments")).toContain(project.path(".decree/runs/.prompt.md"));
  expect(project.read(".decree/runs/.prompt.md")).toBe(long);
});

test("a missing AI tool is named", async () => {
  const terminal = await press(withPrompt("x", { config: "ai:\n  tool: pi" }), "\r");
  expect(await terminal.exited).toBe(1);
  await terminal.sees("`pi` was not found");
});

test.skipIf(process.platform !== "linux")(
  "C copies with the system's program, or else through the terminal",
  async () => {
    const desktop = withPrompt(TEXT, { programs: { xsel: "cat >~/clipboard" }, env: { DISPLAY: "none" } });
    expect(await (await press(desktop, "C")).exited).toBe(0);
    expect(desktop.read("../home/clipboard")).toBe(TEXT);

    const remote = await press(withPrompt(TEXT), "c");
    await remote.sees("Asked the terminal");
    expect(remote.raw()).toContain(`\x1b]52;c;${btoa(TEXT)}\x07`);
  },
);

test("with no name there is a picker, and another key quits", async () => {
  const project = withPrompt("The plan", { config: "ai:\n  tool: pi", programs: { pi: "touch started" } });
  const terminal = startInTerminal(project, ["prompt"]);
  await terminal.sees("Which prompt?");
  terminal.type("\r");
  await terminal.sees("any other key quits");
  terminal.type("q");
  expect(await terminal.exited).toBe(0);
  expect(project.exists("started")).toBe(false);
});

test("an empty prompt is refused by name", async () => {
  const { code, stderr } = await withPrompt(" \n").run("prompt", "plan");
  expect([code, stderr.split("\n")[0]]).toEqual([1, "error: .decree/prompts/plan.md: this prompt is empty"]);
});
