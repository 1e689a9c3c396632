import { expect, test } from "bun:test";
import { readdirSync, readFileSync } from "node:fs";
import { makeProject, waitFor } from "../support/project.ts";

const TOTAL = 20_000;
const WRITERS = 4;
const LONG = 30 * 60_000;

/** Every writer both drops files, as any program may, and calls `decree send`. */
const writer = (name) => `
  for n in $(seq ${TOTAL / WRITERS}); do
    if [ $((n % 4)) = 0 ]; then "$DECREE" send "${name}-$n" >/dev/null || exit 1
    else echo "${name}-$n" >".decree/inbox/${name}-$n.md"; fi
  done`;

function usageOf(pid) {
  const rssKib = Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]);
  return { rssMib: rssKib / 1024, descriptors: readdirSync(`/proc/${pid}/fd`).length };
}

const medianOf = (samples, key) => samples.map((sample) => sample[key]).sort((a, b) => a - b)[samples.length >> 1];

test.if(process.platform === "linux")(
  "20,000 messages from several writers each run once, in flat memory and descriptors",
  async () => {
    const project = makeProject({
      routines: { develop: 'while read -r line; do last=$line; done <"$message_file"; echo "$last" >>seen' },
      files: { ".decree/inbox/.keep": "" },
    });
    const daemon = project.start(["daemon"]);
    const writers = Array.from({ length: WRITERS }, (_, index) => project.sh(writer(`w${index}`)));
    const samples = [];
    for (let done = 0; done < TOTAL; await Bun.sleep(500)) {
      done = project.lines("seen").length;
      samples.push({ done, ...usageOf(daemon.pid) });
    }
    expect((await Promise.all(writers)).map(({ code }) => code)).toEqual(Array(WRITERS).fill(0));
    await waitFor(() => project.inbox().length === 0);
    daemon.kill("SIGTERM");
    expect(await daemon.done).toMatchObject({ code: 0, stderr: "" });

    const seen = project.lines("seen");
    expect([seen.length, new Set(seen).size, project.runs().length]).toEqual([TOTAL, TOTAL, TOTAL]);
    const between = (from, to) => samples.filter(({ done }) => done >= from * TOTAL && done < to * TOTAL);
    const [early, late] = [between(0.25, 0.5), between(0.75, 1)];
    const growth = (key) => medianOf(late, key) - medianOf(early, key);
    console.log(["rssMib", "descriptors"].map((key) => `${key}: ${medianOf(early, key)} then ${medianOf(late, key)}`));
    expect(growth("rssMib")).toBeLessThan(15);
    expect(growth("descriptors")).toBeLessThan(5);
  },
  LONG,
);
