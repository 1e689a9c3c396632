import { chmodSync, symlinkSync } from "node:fs";
import {
  addFiles,
  type Bench,
  compare,
  largeRepoFile,
  makeFolder,
  makeLargeRepo,
  msText,
  type Row,
  ratioRow,
  time,
} from "../harness.ts";

const MIGRATIONS = 50;
const CHECK = "test -s work.txt";
const ANSWER = { type: "result", subtype: "success", is_error: false, session_id: "1", result: "Done.\nVERDICT: PASS" };
/** Speaks as claude does, and edits one file at once. */
const AI = `#!/usr/bin/env bash\ncat >/dev/null\necho "$RANDOM" >>work.txt\necho '${JSON.stringify(ANSWER)}'\n`;
const LOOP = `for file in .decree/migrations/*.md; do claude <"$file"; bash -c '${CHECK}'; git add -A; git commit -qm "$file"; done`;

export async function measure(bench: Bench): Promise<Row[]> {
  const home = makeFolder(bench, {
    "bin/claude": AI,
    ".gitconfig": "[user]\nname = bench\nemail = bench@example.com\n",
  });
  chmodSync(`${home}/bin/claude`, 0o755);
  symlinkSync(bench.decree, `${home}/bin/decree`);
  const env = { ...process.env, HOME: home, PATH: `${home}/bin:${process.env.PATH}` };
  const run = (dir: string, script: string): number => time(["bash", "-ec", script, bench.decree], dir, env);
  const expectCommits = (dir: string, count: number): number =>
    run(dir, `[ "$(git rev-list --count HEAD)" = ${count} ]`);

  const night = (script: string) => (): number => {
    const dir = makeFolder(bench, { "work.txt": "start\n" });
    run(
      dir,
      `git init -q; git add -A; git commit -qm start; "$0" init --ai claude; echo 'check: ${CHECK}' >>.decree/config.yml`,
    );
    run(dir, "sed '/review: true/d' .decree/config.yml >config; mv config .decree/config.yml");
    for (let n = 10; n < 10 + MIGRATIONS; n++)
      addFiles(dir, { [`.decree/migrations/${n}-step.md`]: `---\nroutine: develop\n---\n# Step ${n}\n` });
    const elapsed = run(dir, script);
    expectCommits(dir, MIGRATIONS + 1);
    return elapsed;
  };
  const [ours, loop] = await compare(5, night('"$0" process'), night(LOOP));
  const job = "a default project, 50 `develop` migrations that each land, with an instant AI";
  const each = msText(ours / MIGRATIONS);

  const large = await makeLargeRepo(bench);
  const routine = 'for file in $files; do echo edited >>"$file"; echo "$message_id" >"$file.new"; done\n';
  const config = `workspace: worktree\ncheck: "true"\n`;
  addFiles(large, {
    ".decree/config.yml": config,
    ".decree/routines/edit.sh": routine,
    ".decree/.gitignore": "inbox/\noutbox/\nruns/\n",
  });
  let runs = 0;
  const processing = (count: number): number => {
    for (const end = runs + count; runs < end; runs++) {
      const files = Array.from({ length: 5 }, (_, n) => largeRepoFile(runs * 5 + n)).join(" ");
      addFiles(large, {
        [`.decree/migrations/${1000 + runs}.md`]: `---\nroutine: edit\nfiles: ${files}\n---\nEdit them.\n`,
      });
    }
    return time([bench.decree, "process"], large, env);
  };
  processing(1);
  // git rereads the files that are as new as the worktree's index.
  await Bun.sleep(1100);
  const times = await compare(
    15,
    () => processing(1),
    () => time(["git", "status"], large, env),
  );
  expectCommits(large, runs + 1);
  return [
    ratioRow(job, "a bash loop that calls the same AI, runs the check and commits", [ours, loop], 4),
    {
      job: "each of those runs",
      baseline: "",
      ours: each,
      theirs: "",
      result: each,
      target: "≤ 90 ms",
      met: ours <= 90 * MIGRATIONS,
    },
    ratioRow("`process` for one worktree run in a repo of 20,000 files, after the first", "`git status`", times, 8),
  ];
}
