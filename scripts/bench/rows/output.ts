import { shellWord } from "../../../src/os/text.ts";
import { addFiles, type Bench, compare, makeFolder, type Row, ratioRow, time } from "../harness.ts";

const ROUTINE = ".decree/routines/develop.sh";
const FLOOD = "yes 'a line of build output, about as long as such lines usually are' | head -c 1073741824\n";
const MOST_MB = 80;

export async function measure(bench: Bench): Promise<Row[]> {
  const project = (): string =>
    makeFolder(bench, { ".decree/config.yml": "", [ROUTINE]: FLOOD, ".decree/migrations/1.md": "" });
  const piped = (command: string) => (): number =>
    time(["bash", "-o", "pipefail", "-c", `${command} | cat >/dev/null`], project());
  const times = await compare(9, piped(shellWord(bench.decree)), piped(`bash ${ROUTINE}`));
  const speed = ratioRow("a routine that prints 1 GiB", "the same piped to `cat`", times, 2);
  if (process.platform !== "linux") return [speed];
  // The routine asks, because the peak that a parent is told includes its own size at the spawn.
  const dir = project();
  addFiles(dir, { [ROUTINE]: `${FLOOD}grep VmHWM /proc/$PPID/status >peak\n` });
  time(["bash", "-c", `${shellWord(bench.decree)} | cat >/dev/null`], dir);
  const mb = Math.round((Number(/\d+/.exec(await Bun.file(`${dir}/peak`).text())) * 1024) / 1e6);
  return [
    speed,
    {
      job: "its peak memory",
      baseline: "",
      ours: `${mb} MB`,
      theirs: "",
      result: `${mb} MB`,
      target: `≤ ${MOST_MB} MB`,
      met: mb <= MOST_MB,
    },
  ];
}
