import { shellWord } from "../../../src/os/text.ts";
import { type Bench, compare, makeFolder, type Row, ratioRow, time } from "../harness.ts";

const ROUTINE = ".decree/routines/develop.sh";
const FLOOD = "yes 'a line of build output, about as long as such lines usually are' | head -c 1073741824\n";
const MOST_MB = 80;

export async function measure(bench: Bench): Promise<Row[]> {
  const project = (): string =>
    makeFolder(bench, { ".decree/config.yml": "", [ROUTINE]: FLOOD, ".decree/migrations/1.md": "" });
  const piped = (command: string) => (): number =>
    time(["bash", "-o", "pipefail", "-c", `${command} | cat >/dev/null`], project());
  const times = await compare(5, piped(shellWord(bench.decree)), piped(`bash ${ROUTINE}`));
  const child = Bun.spawn([bench.decree], { cwd: project(), stdout: "pipe" });
  await Bun.spawn(["cat"], { stdin: child.stdout, stdout: "ignore" }).exited;
  await child.exited;
  const mb = Math.round((child.resourceUsage()?.maxRSS ?? Number.NaN) / 1e6);
  return [
    ratioRow("a routine that prints 1 GiB", "the same piped to `cat`", times, 2),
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
