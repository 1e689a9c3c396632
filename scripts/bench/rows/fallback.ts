import { chmodSync, readFileSync, statSync } from "node:fs";
import { type Bench, makeFolder, median, msText, type Row, time } from "../harness.ts";

const ROUNDS = 21;
const MOST_MS = 1000;
const LIMIT = { type: "result", is_error: true, api_error: "usage_limit_reached", result: "You've hit your limit" };

/** Each stand-in leaves a file, whose time is when claude reported its limit, or when codex began. */
const FILES = {
  ".decree/config.yml": "ai: {tool: claude, fallback: [codex]}\n",
  ".decree/routines/develop.sh": 'decree ai "Do it."\n',
  ".decree/migrations/01-a.md": "Do it.\n",
  "bin/claude": `#!/bin/sh\ncat >/dev/null\n: >limited\ncat <<'END'\n${JSON.stringify(LIMIT)}\nEND\nexit 1\n`,
  "bin/codex": `#!/bin/sh\n: >started\ncat >prompt\necho '{"type":"turn.completed"}'\n`,
};

export async function measure(bench: Bench): Promise<Row[]> {
  const gaps = Array.from({ length: ROUNDS }, () => {
    const dir = makeFolder(bench, FILES);
    for (const tool of ["claude", "codex"]) chmodSync(`${dir}/bin/${tool}`, 0o755);
    time([bench.decree, "process"], dir, { ...process.env, PATH: `${dir}/bin:${process.env.PATH}` });
    if (!readFileSync(`${dir}/prompt`, "utf8").includes("Work so far")) throw new Error("codex did not take over");
    return statSync(`${dir}/started`).mtimeMs - statSync(`${dir}/limited`).mtimeMs;
  });
  const gap = median(gaps);
  const job = "from a usage limit to the fallback tool's start";
  return [
    { job, baseline: "", ours: msText(gap), theirs: "", result: msText(gap), target: "≤ 1 s", met: gap <= MOST_MS },
  ];
}
