import { expect, test } from "bun:test";
import { AI_TOOLS } from "../../src/project/config/ai-tools.ts";
import { message, waitFor } from "../support/project.ts";
import { makeRealAiProject } from "../support/real-ai.ts";

test.each(AI_TOOLS)(
  "a rollback takes what the real %s's slow command wrote, and not what was saved while it thought",
  async (tool) => {
    const replies = (dir) => [
      { write: { path: `${dir}/edited.txt`, content: "x\n" } },
      { shell: "sleep 2; echo x >built.txt; sleep 2" },
      { text: "Could not.\nVERDICT: FAIL", delayMs: 4000 },
    ];
    const project = await makeRealAiProject(tool, replies, { bare: true });
    await project.run("init", "--ai", tool);
    const hooks = "hooks: {beforeEach: git-baseline, afterEach: git-stash-changes}";
    project.write(".decree/config.yml", `ai: {tool: ${tool}, allow: [all]}\nmax_retries: 1\n${hooks}\n`);
    project.write(".decree/migrations/01.md", message({ routine: "develop" }));
    await project.sh("git add -A && git commit -qm start");
    const running = project.start(["process"]);
    await waitFor(() => project.exists("built.txt"), "the command", 120_000);
    await waitFor(() => project.turns().length === 3);
    await Bun.sleep(2000);
    project.write("mine.txt", "mine\n");
    const { code, output } = await running.done;
    expect(code, output).toBe(1);
    const left = ["edited.txt", "built.txt", "mine.txt"].filter((name) => project.exists(name));
    expect(left, output).toEqual(tool === "opencode" ? [] : ["mine.txt"]);
  },
  180_000,
);
