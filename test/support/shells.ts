import { expect, test } from "bun:test";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { decreeBin, makeProject, waitFor } from "./project.ts";

/** What is typed before Tab, and the arguments that the command then gets. */
const CASES = [
  ["proc", "process"],
  ["--no-color stat", "--no-color|status"],
  ["--dry", "--dry-run"],
  ["--max-runs 3 --dry", "--max-runs|3|--dry-run"],
  ["skip --thr", "skip|--through"],
  ["status --js", "status|--json"],
  ["help routine-", "help|routine-sync"],
  ["help log --fo", "help|log|--fo"],
  ["completions fi", "completions|fish"],
  ["ai --tool cl", "ai|--tool|claude"],
  ["skill --scope=pr", "skill|--scope=project"],
  ["routine dep", "routine|deploy/staging"],
  ["routine deploy/staging dep", "routine|deploy/staging|dep"],
  ["send --set a=b --routine dep", "send|--set|a=b|--routine|deploy/staging"],
  ["send --routine=dep", "send|--routine=deploy/staging"],
  ["send --set dep", "send|--set|dep"],
  ["routine-sync --source shared-r", /^routine-sync\|--source\|shared-routines\/?$/],
  ["skip 01-api.md 02", "skip|01-api.md|02 it's $(touch ran) é*.md"],
  ["skip 02\\ it", "skip|02 it's $(touch ran) é*.md"],
  ["skip '03 t", "skip|03 two words.md"],
  ["skip 04:", "skip|04:colon.md"],
  ["log D0001-09", "log|D0001-0900-01-api-0"],
  ["retry D", "retry|D0002-1000-lost-0"],
  ["agent ana", "agent|analyst"],
  ["agent --max-runs 3 ana", "agent|--max-runs|3|analyst"],
  ["prompt so", "prompt|sow"],
  ["init --example dem", "init|--example|demo"],
  ["status READ", "status|READ"],
];

/**
 * Presses Tab in a real interactive shell. `startUp` is the shell's command line, and `setUp` the line that loads the
 * completions. The `decree` on PATH hands `completions` to the binary, and otherwise only notes its arguments.
 */
export function testCompletions(title, startUp, setUp) {
  test(`Tab completes commands, flags, values and names in ${title}`, async () => {
    const names = ["01-api.md", "02 it's $(touch ran) é*.md", "03 two words.md", "04:colon.md"];
    const project = makeProject({
      routines: { "deploy/staging": "" },
      migrations: Object.fromEntries(names.map((name) => [name, ""])),
      files: {
        ".decree/runs/D0001-0900-01-api-0/message.md": "",
        ".decree/inbox/dead/D0002-1000-lost-0.md": "",
        ".decree/prompts/sow.md": "",
        "agents/analyst.md": "",
        "shared-routines/a.sh": "",
        "README.md": "",
      },
    });
    symlinkSync(decreeBin, join(project.bin, "real-decree"));
    project.program(
      "decree",
      `[ "$2" = --names ] && exec real-decree "$@"; IFS='|'; echo "$*" >>${project.path("calls")}`,
    );
    await project.sh("for shell in bash zsh fish; do real-decree completions $shell >~/$shell; done");
    let screen = "";
    const shell = Bun.spawn(startUp(), {
      cwd: project.dir,
      env: { ...project.env, TERM: "xterm" },
      terminal: {
        cols: 200,
        data(_, chunk) {
          screen += Buffer.from(chunk).toString();
        },
      },
    });
    const sawPrompt = (n) => waitFor(() => screen.includes(`ready-${n}`)).catch(() => expect(screen).toBe("a prompt"));
    try {
      shell.terminal.write(`${setUp}; printf 'ready-%s\\n' 0\r`);
      await sawPrompt(0);
      for (const [index, [typed]] of CASES.entries()) {
        shell.terminal.write(`decree ${typed}\t ; printf 'ready-%s\\n' ${index + 1}\r`);
        await sawPrompt(index + 1);
      }
    } finally {
      shell.kill("SIGKILL");
      await shell.exited;
      shell.terminal.close();
    }
    const wanted = CASES.map(([, args]) => (typeof args === "string" ? args : expect.stringMatching(args)));
    expect(project.lines("calls")).toEqual(wanted);
    expect(project.exists("ran")).toBe(false);
  });
}
