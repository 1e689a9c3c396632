import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { compile } from "../compile.ts";
import type { Bench, Row } from "./harness.ts";

// Each file in rows/ exports `measure`. Name some on the command line to run only those.
const wanted = process.argv.slice(2);
const all = readdirSync(join(import.meta.dir, "rows"))
  .map((file) => file.replace(/\.ts$/, ""))
  .sort();
const unknown = wanted.find((name) => !all.includes(name));
if (unknown) throw new Error(`no benchmark named ${unknown}; choose from ${all.join(", ")}`);

const bench: Bench = { decree: compile(), scratch: mkdtempSync(join(tmpdir(), "decree-bench-")) };
// Projects outside git keep their private state there.
process.env.XDG_STATE_HOME = join(bench.scratch, "state");
console.log(`${cpus().length} cores, ${cpus()[0]?.model}, ${process.platform} ${process.arch}, Bun ${Bun.version}\n`);
console.log("| job | baseline | decree | baseline | result | target |\n|---|---|---|---|---|---|");
try {
  for (const name of wanted.length > 0 ? wanted : all) {
    const { measure } = (await import(`./rows/${name}.ts`)) as { measure(bench: Bench): Promise<Row[]> };
    for (const { job, baseline, ours, theirs, result, target, met } of await measure(bench)) {
      console.log(`| ${job} | ${baseline} | ${ours} | ${theirs} | ${result} | ${target}${met ? "" : " **missed**"} |`);
    }
  }
} finally {
  rmSync(bench.scratch, { recursive: true, force: true });
}
