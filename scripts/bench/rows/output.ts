import { shellWord } from "../../../src/os/text.ts";
import { addFiles, type Bench, compare, makeFolder, type Row, ratioRow, time } from "../harness.ts";

const ROUTINE = ".decree/routines/develop.sh";
const FLOOD = "yes 'a line of build output, about as long as such lines usually are' | head -c 1073741824\n";
const MOST_MB = 80;

export async function measure(bench: Bench): Promise<Row[]> {
  const project = (): string =>
    makeFolder(bench, { ".decree/config.yml": "", [ROUTINE]: FLOOD, ".decree/migrations/1.md": "Print.\n" });
  const shell = (command: string) => (): number =>
    time(["bash", "-o", "pipefail", "-c", `${command} >/dev/null`], project());
  const against = async (job: string, command: string): Promise<Row> =>
    ratioRow(job, "the same piped to `cat`", await compare(15, shell(command), shell(`bash ${ROUTINE} | cat`)), 2);
  const speed = [
    await against("a routine that prints 1 GiB, with decree in the place of `cat`", shellWord(bench.decree)),
    await against("the same with decree's output piped on to `cat`", `${shellWord(bench.decree)} | cat`),
  ];
  if (process.platform !== "linux") return speed;
  // The routine asks, because the peak that a parent is told includes its own size at the spawn.
  const dir = project();
  addFiles(dir, { [ROUTINE]: `${FLOOD}grep VmHWM /proc/$PPID/status >peak\n` });
  time(["bash", "-c", `${shellWord(bench.decree)} | cat >/dev/null`], dir);
  const mb = Math.round((Number(/\d+/.exec(await Bun.file(`${dir}/peak`).text())) * 1024) / 1e6);
  return [
    ...speed,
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
