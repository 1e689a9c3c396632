import { listNames } from "../../../src/os/files.ts";
import { addFiles, type Bench, compare, makeFolder, msText, type Row, ratioRow, time } from "../harness.ts";

const ROUTINE = ".decree/routines/noop.sh";
const NO_OP =
  '#!/usr/bin/env bash\n# No-op\n#\n# Does nothing.\nif [ "${DECREE_PRE_CHECK:-}" = true ]; then exit 0; fi\n';
const LOOP = "a bash loop that runs the same routine";
const HISTORY = 20_000;
/** How many migrations, and in how many rounds. */
const SIZES = [
  [200, 15],
  [2000, 5],
] as const;

export async function measure(bench: Bench): Promise<Row[]> {
  const loop = (count: number) => (): number =>
    time(["bash", "-c", `for file in .decree/migrations/*.md; do bash ${ROUTINE}; done`], project(bench, count));
  const processing = (dir: string, count: number): number => {
    const before = runsIn(dir);
    const elapsed = time([bench.decree, "process"], dir);
    if (runsIn(dir) !== before + count) throw new Error("process did not run every migration");
    return elapsed;
  };
  const fresh = (count: number) => (): number => processing(project(bench, count), count);
  const dryRun = (): number => time([bench.decree, "process", "--dry-run"], project(bench, 2000));
  const rows = [
    ratioRow("`process`, 200 migrations", LOOP, await compare(15, fresh(200), loop(200)), 1.6),
    ratioRow("`process`, 2,000 migrations", LOOP, await compare(5, fresh(2000), loop(2000)), 1.6),
    ratioRow("`process --dry-run`, 2,000 migrations", "that bash loop", await compare(3, dryRun, loop(2000)), 0.05),
  ];

  // Real histories, made by decree itself.
  const withHistory = (folder: string): string => {
    const dir = project(bench, 0);
    addFiles(dir, messages(0, HISTORY, folder));
    processing(dir, HISTORY);
    return dir;
  };
  const old = withHistory("inbox");
  let written = HISTORY;
  for (const [count, rounds] of SIZES) {
    const more = (): number => {
      addFiles(old, messages(written, count));
      written += count;
      return processing(old, count);
    };
    const job = `\`process\`, ${count.toLocaleString("en")} migrations after 20,000 runs of inbox messages`;
    rows.push(ratioRow(job, "the same with none", await compare(rounds, more, fresh(count)), 1.15));
  }

  // Each start looks at every processed migration, in case it has been edited.
  const startWithOneMore = (dir: string) => (): number => {
    addFiles(dir, messages(written++, 1));
    return processing(dir, 1);
  };
  const [long, none] = await compare(
    15,
    startWithOneMore(withHistory("migrations")),
    startWithOneMore(project(bench, 0)),
  );
  const micros = ((long - none) * 1000) / HISTORY;
  rows.push({
    job: "a start of `process` after 20,000 migrations",
    baseline: "the same with none",
    ours: msText(long),
    theirs: msText(none),
    result: `${micros.toFixed(1)} µs each`,
    target: "≤ 15 µs",
    met: micros <= 15,
  });
  return rows;
}

function project(bench: Bench, count: number): string {
  const config = "max_retries: 3\nroutines:\n  noop:\n    enabled: true\n";
  return makeFolder(bench, { ".decree/config.yml": config, [ROUTINE]: NO_OP, ...messages(0, count) });
}

function messages(first: number, count: number, folder = "migrations"): Record<string, string> {
  const numbers = Array.from({ length: count }, (_, index) => String(first + index).padStart(5, "0"));
  const text = (number: string): string =>
    `---\nroutine: noop\nticket: T-${number}\n---\n# Step ${number}\n\nDo step ${number}.\n`;
  return Object.fromEntries(numbers.map((number) => [`.decree/${folder}/${number}-step.md`, text(number)]));
}

function runsIn(dir: string): number {
  return listNames(`${dir}/.decree/runs`).length;
}
