import { join } from "node:path";
import { toPermissions } from "../../../src/ai/request.ts";
import { ADAPTERS } from "../../../src/ai/tools.ts";
import { repoRoot } from "../../compile.ts";
import { type Bench, compare, makeFolder, type Row, ratioRow, time } from "../harness.ts";

const ROUNDS = 61;
/** decree adds a fixed time, which shows most around the tools that start quickest. */
const TOOLS = ["claude", "pi"] as const;
const CALL = [{ write: { path: "a.txt", content: "a\n" } }, { shell: "cat a.txt && rm a.txt" }, { text: "Done." }];

/** A call of three model requests, which the mock answers at once: the worst case for decree's share. */
export async function measure(bench: Bench): Promise<Row[]> {
  if (process.platform !== "linux") return []; // The real CLIs run only in a network namespace.
  const { makeRealAiProject } = await import(join(repoRoot, "test/support/real-ai.ts"));
  const { endStartedProcesses, removeScratch } = await import(join(repoRoot, "test/support/project.ts"));
  const rows: Row[] = [];
  try {
    for (const tool of TOOLS) {
      const replies = Array.from({ length: 2 * ROUNDS }, () => CALL).flat();
      const spec = { config: `ai:\n  tool: ${tool}\n  allow: [all]\n`, files: { "prompt.md": "Do it.\n" } };
      const project = await makeRealAiProject(tool, replies, spec);
      const call = (argv: string[]): number =>
        time(["sh", "-c", 'exec "$@" <prompt.md', "sh", ...argv], project.dir, {
          ...project.env,
          DECREE_RUN_DIR: makeFolder(bench),
        });
      const request = { cwd: project.dir, permissions: toPermissions(["all"], "", false), args: [], folders: [] };
      const alone = (): number => call([tool, ...ADAPTERS[tool].launch(request).args]);
      const times = await compare(ROUNDS, () => call([bench.decree, "ai"]), alone);
      if (project.turns().length !== replies.length) throw new Error(`${tool} did not make every request`);
      rows.push(ratioRow(`\`decree ai\` around the real ${tool} and the mock`, `${tool} alone`, times, 1.05));
    }
    return rows;
  } finally {
    await endStartedProcesses();
    removeScratch();
  }
}
