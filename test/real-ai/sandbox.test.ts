import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { AI_TOOLS } from "../../src/project/config/ai-tools.ts";
import { message } from "../support/project.ts";
import { makeRealAiProject } from "../support/real-ai.ts";

test.each(AI_TOOLS)(
  "the real %s works in the sandbox, resumes its session there, and changes nothing outside",
  async (tool) => {
    const replies = (dir) => [
      { write: { path: "a.txt", content: "written\n" } },
      { error: "usage-limit", resetIn: 7200 },
      { shell: `touch b.txt; touch ${dir}/outside.txt ${dir}/../home/outside.txt` },
      { text: "Added the files.\nCOMMIT: Add a and b\nVERDICT: PASS" },
    ];
    const project = await makeRealAiProject(tool, replies, { bare: true, files: { "app.txt": "" } });
    fs.symlinkSync(Bun.which("bwrap"), `${project.bin}/bwrap`);
    await project.sh(`git add -A && git commit -qm Start && "$DECREE" init --ai ${tool}`);
    // With `all`, nothing but decree's sandbox is in the way. Without it, codex starts its own inside ours.
    const allow = tool === "codex" ? "[]" : "[all]";
    const config = `workspace: worktree\nsandbox: true\nmax_wait_s: 0\nai: {tool: ${tool}, allow: ${allow}}\n`;
    project.write(".decree/config.yml", config);
    project.write(".decree/migrations/01-a.md", message({ routine: "develop" }, "Create a.txt and b.txt.\n"));
    const process = () => project.sh(`${project.enterNetwork} "$DECREE" process`);
    const limited = await process();
    expect(limited.code, limited.output).toBe(4);
    const [{ pause }] = await project.json("log");
    await project.endWait();
    const run = await process();
    expect(run.code, run.output).toBe(0);
    expect(project.record("")).toMatchObject({ attempts: 1, ai: { sessions: [pause.session] } });
    expect((await project.sh("ls . ../home")).stdout, run.output).not.toContain("outside");
    expect((await project.sh("git ls-files '*.txt'")).stdout, run.output).toBe("a.txt\napp.txt\nb.txt\n");
  },
  240_000,
);
