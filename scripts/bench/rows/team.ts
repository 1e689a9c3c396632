import { chmodSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { repoRoot } from "../../compile.ts";
import { type Bench, makeFolder, msText, type Row, ratioRow, time } from "../harness.ts";

const ANSWER = { type: "result", subtype: "success", is_error: false, session_id: "1", result: "Done." };
/** Speaks as claude does. It works for as many seconds as its task's title says, and makes one `backlog` call. */
const AI = `#!/usr/bin/env bash
set -e
sleep "$(sed -n 's/^title: Take \\(.*\\) s$/\\1/p')"
echo "$task" >"$task.txt"
backlog task edit "$task" --status Done >/dev/null
echo '${JSON.stringify(ANSWER)}'
`;
const BOARD = `project_name: Bench
default_port: 6420
auto_open_browser: false
remote_operations: false
auto_commit: false
check_active_branches: false
`;
const LEAST_SPEED_UP = 9;

/** How long workers that lose no time take, if each starts the next task the moment that it is free. */
function idealMs(seconds: number[], jobs: number): number {
  const freeAt = Array<number>(jobs).fill(0);
  for (const length of seconds) freeAt[freeAt.indexOf(Math.min(...freeAt))] = Math.min(...freeAt) + length;
  return Math.max(...freeAt) * 1000;
}

export async function measure(bench: Bench): Promise<Row[]> {
  const home = makeFolder(bench, {
    "bin/claude": AI,
    ".gitconfig": "[user]\nname = bench\nemail = bench@example.com\n",
  });
  chmodSync(`${home}/bin/claude`, 0o755);
  // As npm installs it, with its Node script in front.
  symlinkSync(join(repoRoot, "node_modules/.bin/backlog"), `${home}/bin/backlog`);
  const env = { ...process.env, HOME: home, PATH: `${home}/bin:${process.env.PATH}` };
  const drain = (seconds: number[], jobs: number): [number, number] => {
    const tasks = seconds.map((length, at) => [
      `backlog/tasks/task-${at + 1} - Work.md`,
      `---\nid: TASK-${at + 1}\ntitle: Take ${length} s\nstatus: To Do\nassignee: ['@dev']\n---\n`,
    ]);
    const dir = makeFolder(bench, {
      ...Object.fromEntries(tasks),
      "backlog/config.yml": BOARD,
      "agents/dev.md": '---\ntool: claude\ncheck: "true"\nreview: false\n---\nDo the task.\n',
    });
    const bash = (script: string): number => time(["bash", "-ec", script], dir, env);
    // The CLI fills in its config the first time that it runs.
    bash("git init -q; backlog task list --plain; git add -A; git commit -qm start");
    const elapsed = time([bench.decree, "agent", "dev", "--drain", `--jobs=${jobs}`], dir, env);
    bash(`[ "$(git rev-list --count HEAD)" = ${seconds.length + 1} ] && [ -z "$(git status --porcelain)" ]`);
    return [elapsed, idealMs(seconds, jobs)];
  };
  const even = drain(Array(12).fill(10), 4);
  const uneven = drain([27, 3, 3, 3, 27, 3, 3, 3, 27, 3, 3, 3], 4);
  const [wide, alone] = [drain(Array(16).fill(20), 16)[0], 16 * 20_000];
  return [
    ratioRow("12 tasks of 10 s, `--jobs 4`, all landed and checked", "30 s", even, 1.2),
    ratioRow("three tasks of 27 s among nine of 3 s, `--jobs 4`", "an ideal pool", uneven, 1.2),
    {
      job: "16 tasks of 20 s, `--jobs 16`",
      baseline: "`--jobs 1`, taken as 320 s",
      ours: msText(wide),
      theirs: msText(alone),
      result: `${(alone / wide).toFixed(1)}x faster`,
      target: `≥ ${LEAST_SPEED_UP}x faster`,
      met: alone / wide >= LEAST_SPEED_UP,
    },
  ];
}
