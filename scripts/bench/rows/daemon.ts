import { mkdirSync, readFileSync, watch } from "node:fs";
import { type Bench, makeFolder, median, msText, type Row } from "../harness.ts";

const SENDS = 41;
const IDLE_MS = 60_000;
/** After any work the runtime collects garbage each second for half a minute, which about doubles the figure. */
const SETTLE_MS = 35_000;
const MARK = "the routine has started";

export async function measure(bench: Bench): Promise<Row[]> {
  const cwd = makeFolder(bench, {
    ".decree/config.yml": "keep_awake: false\n",
    ".decree/routines/develop.sh": `echo ${MARK}\n`,
    ".decree/cron/leap-day.md": '---\ncron: "0 0 29 2 *"\ntimezone: Europe/Berlin\n---\n',
  });
  mkdirSync(`${cwd}/.decree/inbox`);
  const daemon = Bun.spawn([bench.decree, "daemon"], { cwd, stdin: "ignore" });
  try {
    const pickUp = await pickUpRow(bench, cwd, daemon.stdout);
    return process.platform === "linux" ? [pickUp, await idleRow(daemon.pid)] : [pickUp];
  } finally {
    daemon.kill();
    await daemon.exited;
  }
}

/** From the moment that `send`'s file appears until the routine's first output has come through the daemon. */
async function pickUpRow(bench: Bench, cwd: string, stdout: ReadableStream<Uint8Array>): Promise<Row> {
  const reader = stdout.getReader();
  const readUntil = async (text: string): Promise<void> => {
    for (let seen = ""; !seen.includes(text); ) {
      const { value } = await reader.read();
      if (!value) throw new Error(`the daemon ended before it printed "${text}"`);
      seen += Buffer.from(value);
    }
  };
  await readUntil("polling");
  let appeared: number | undefined;
  const watcher = watch(`${cwd}/.decree/inbox`, (_, name) => {
    if (name?.startsWith("sent-")) appeared ??= performance.now();
  });
  const times: number[] = [];
  while (times.length < SENDS) {
    await Bun.sleep(100);
    appeared = undefined;
    const send = Bun.spawn([bench.decree, "send", "job"], { cwd, stdout: "ignore" });
    await readUntil(MARK);
    times.push(performance.now() - (appeared ?? Number.NaN));
    await send.exited;
  }
  watcher.close();
  const ms = median(times);
  return {
    job: "`send`: inbox file to routine start, under the daemon",
    baseline: "half of a 2 s poll, not measured",
    ours: msText(ms),
    theirs: msText(1000),
    result: `median ${msText(ms)}`,
    target: "≤ 50 ms",
    met: ms <= 50,
  };
}

async function idleRow(pid: number): Promise<Row> {
  await Bun.sleep(SETTLE_MS);
  const before = cpuMs(pid);
  await Bun.sleep(IDLE_MS);
  const used = cpuMs(pid) - before;
  const percent = (100 * used) / IDLE_MS;
  return {
    job: `the daemon's CPU time while idle with a cron job, from ${SETTLE_MS / 1000} s after its last run`,
    baseline: "the time that passed",
    ours: msText(used),
    theirs: msText(IDLE_MS),
    result: `${percent.toFixed(2)}%`,
    target: "< 0.1%",
    met: percent < 0.1,
  };
}

/** User and system time, which Linux counts in steps of 10 ms. */
function cpuMs(pid: number): number {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, "utf8").split(" ").slice(13);
  return 10 * (Number(user) + Number(system));
}
