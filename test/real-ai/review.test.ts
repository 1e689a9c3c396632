import { describe, expect, test } from "bun:test";
import { AI_TOOLS } from "../../src/project/config/ai-tools.ts";
import { makeRealAiProject } from "../support/real-ai.ts";

const RUN = "D0001-0000-big-0";
/** How the model reads a file with each tool's own means. */
const READS = {
  claude: (path) => ({ tool: "Read", args: { file_path: path, limit: 20 } }),
  codex: (path) => ({ shell: `head -n 20 ${path}` }),
  copilot: (path) => ({ tool: "view", args: { path, view_range: [1, 20] } }),
  gemini: (path) => ({ tool: "read_file", args: { file_path: path, start_line: 1, end_line: 20 } }),
  opencode: (path) => ({ tool: "read", args: { filePath: path, limit: 20 } }),
  pi: (path) => ({ tool: "read", args: { path, limit: 20 } }),
};
const FORBIDDEN = "by-reviewer.txt";
/** The model calls its tool for writing, whether or not it was offered one. */
const WRITES = {
  claude: { tool: "Write", args: { file_path: FORBIDDEN, content: "x" } },
  codex: { shell: `touch ${FORBIDDEN}` },
  copilot: { tool: "create", args: { path: FORBIDDEN, file_text: "x" } },
  gemini: { tool: "write_file", args: { file_path: FORBIDDEN, content: "x" } },
  opencode: { tool: "write", args: { filePath: FORBIDDEN, content: "x" } },
  pi: { tool: "write", args: { path: FORBIDDEN, content: "x" } },
};
/** An editing call is what brings the gates on, so a stand-in for another tool is the author. */
const AUTHOR = "{ echo only-in-the-diff; seq 30000; } >large.txt; echo 'echo new' >test.sh; echo VERDICT: PASS";

describe.each(AI_TOOLS)("the real %s as the reviewer", (tool) => {
  test("reads a large diff, cannot write, and its allowance and verdict count", async () => {
    const replies = [
      READS[tool](`.decree/review-${RUN}.diff`),
      WRITES[tool],
      { text: 'ALLOWED: test.sh: "rewrite the test"\nVERDICT: PASS' },
    ];
    const project = await makeRealAiProject(tool, replies, {
      config: `ai: {command: ${JSON.stringify(AUTHOR)}, allow: [all]}\nreview: {tool: ${tool}}\n`,
      routines: { develop: "decree develop" },
      files: { "test.sh": "echo old\n", ".decree/.gitignore": "inbox/\noutbox/\nruns/\n" },
      inbox: { [`${RUN}.md`]: `---\nid: ${RUN}\nroutine: develop\n---\nCount, and rewrite the test.\n` },
    });
    await project.sh("git add -A && git commit -qm start");
    const run = await project.run("process");
    expect(run.code, run.output).toBe(0);
    const [first, second] = project.turns().map((turn) => JSON.stringify(turn.messages));
    expect(first).toContain(`review-${RUN}.diff`);
    expect([first.includes("only-in-the-diff"), second.includes("only-in-the-diff")], second.slice(-1000)).toEqual([
      false,
      true,
    ]);
    expect(project.exists(FORBIDDEN)).toBe(false);
    expect(project.record("-0").flags.map(({ kind }) => kind)).toContain("test_change");
  }, 180_000);
});
