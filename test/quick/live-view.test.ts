import { describe, expect, test } from "bun:test";
import fc from "fast-check";
import { applyEvent, footerRows } from "../../src/cli/live/footer.ts";
import { openScrollback } from "../../src/cli/live/screen.ts";
import { decreeBin, makeProject, message, startInTerminal, waitFor } from "../support/project.ts";

describe("in a terminal", () => {
  const GATED = 'echo "began $DECREE_MIGRATION"; while [ ! -e "go-$DECREE_MIGRATION" ]; do sleep 0.02; done';
  const three = (develop = GATED) =>
    makeProject({ routines: { develop }, migrations: { "1.md": "a\n", "2.md": "b\n", "3.md": "c\n" } });
  const ECHO = 8;
  const echoes = (screen) => (screen.terminal.localFlags & ECHO) !== 0;

  test("p holds the next run and lets it go, and q stops after the current one", async () => {
    const project = three();
    const screen = startInTerminal(project, ["process"]);
    await screen.sees("1.md  attempt 1/3  via develop");
    await screen.sees("1 of 3");
    screen.type("p");
    await screen.sees("next run held");
    project.write("go-1.md", "");
    await screen.sees("Held");
    expect(project.runs()).toHaveLength(1);
    screen.type("p");
    await screen.sees("began 2.md");
    // F1, which ends in a P.
    screen.type("q\x1bOP");
    await screen.sees("stopping after this run");
    expect(echoes(screen)).toBe(false);
    project.write("go-2.md", "");
    await screen.exited;
    expect(project.ledger()).toEqual(["1.md", "2.md"]);
    expect(echoes(screen)).toBe(true);
  });

  test.each([
    ["Ctrl-C", (screen) => screen.type("\x03"), 130],
    ["SIGTERM", (screen) => screen.kill("SIGTERM"), 143],
  ])("after %s it is as it was, whatever the routine tried", async (_, stop, code) => {
    const mess = String.raw`printf '\033[?1049h\033[?25l\033[2;5r\033(0\033[41mred\n'`;
    const screen = startInTerminal(three(`${mess}; ${GATED}`), ["process"]);
    await screen.sees("began 1.md");
    stop(screen);
    expect(await screen.exited).toBe(code);
    await screen.sees("interrupted");
    expect(echoes(screen)).toBe(true);
    for (const sequence of ["[?1049h", "[?25l", "[2;5r", "(0"]) expect(screen.raw()).not.toContain(`\x1b${sequence}`);
    expect(screen.raw().split("\x1b[41mred")[1]).toContain("\x1b[0m");
  });

  test("a line with no end yet is shown, and the footer follows a resize", async () => {
    const screen = startInTerminal(three(`printf 'thinking'; sleep 60`), ["process"], { cols: 80 });
    await screen.sees(`thinking\r\n${"─".repeat(79)}\r\n`);
    screen.resize(40, 10);
    await screen.sees(`thinking\r\n${"─".repeat(39)}\r\n`);
  });

  test("a flood arrives whole and in order", async () => {
    const project = makeProject({ routines: { develop: "seq -f '<%.0f>' 100000" }, migrations: { "1.md": "a\n" } });
    const screen = startInTerminal(project, ["process"]);
    await screen.exited;
    await screen.sees("Processed 1 migration");
    const numbers = [...screen.text().matchAll(/<(\d+)>\r\n(?!─)/g)].map((match) => Number(match[1]));
    expect(numbers).toEqual(Array.from({ length: 100_000 }, (_, index) => index + 1));
  });

  test("an idle daemon counts down to its next job, and q ends it with 0", async () => {
    const project = makeProject({ files: { ".decree/cron/leap.md": message({ cron: "0 0 29 2 *" }) } });
    const screen = startInTerminal(project, ["daemon"]);
    await screen.sees("Idle  next: leap.md in ");
    screen.type("q");
    expect(await screen.exited).toBe(0);
  });

  test("under a shell, Ctrl-Z suspends it, in the background it only prints, and fg brings the keys back", async () => {
    const project = makeProject({ routines: { develop: "echo from the routine" } });
    let raw = "";
    const shell = Bun.spawn(["bash", "--norc", "-i"], {
      cwd: project.dir,
      env: { ...project.env, TERM: "xterm", DECREE: decreeBin },
      terminal: { cols: 80, rows: 24, data: (_, chunk) => (raw += Buffer.from(chunk)) },
    });
    const after = async (keys, text) => {
      raw = "";
      shell.terminal.write(keys);
      await waitFor(() => raw.includes(text), text);
    };
    try {
      await after('"$DECREE" daemon\n', "stop after this");
      await after("\x1a", "Stopped");
      await after('bg; "$DECREE" send job\n', "from the routine");
      expect(raw).not.toContain("stop after this");
      await after("fg\n", "stop after this");
      await after("q", "shutting down");
    } finally {
      shell.kill("SIGHUP");
      await shell.exited;
    }
  });
});

describe("the footer", () => {
  const NOW = Date.parse("2031-06-01T09:00:00Z");
  const id = "D0001-0900-03-api-0";
  const EVENTS = [
    { type: "run_finished", record: { outcome: "done", ai: { cost_usd: 1 } } },
    { type: "migration_started", migration: "03-api.md", index: 3, total: 10 },
    { type: "run_started", id, migration: "03-api.md" },
    { type: "attempt_started", id, routine: "develop", attempt: 2, max_attempts: 3 },
    { type: "cost_changed", id, cost_usd: 0.25, cost_is_estimate: true },
    { type: "wait_started", kind: "limit", reason: "out of tokens", until: "2031-06-01T10:04:00Z" },
  ];
  function rowsAfter(events, width, height = 20) {
    const state = { startedAt: NOW, done: 0, dead: 0 };
    for (const event of events) applyEvent(state, event, NOW);
    return footerRows(state, { width, height, keys: true }, NOW + 125_000).map(Bun.stripANSI);
  }

  test("keeps progress, attempt, time, cost and countdown at 40 columns", () => {
    expect(rowsAfter(EVENTS, 39).slice(1)).toEqual([
      "03-api.md  attempt 2/3  2m 5s",
      "Usage limit  1h 1m left  out of tokens",
      "█░░░░░░░░ 3 of 10  2m 5s  ~$1.25",
      "p hold next  q stop after this",
    ]);
  });

  test("says when the cost is only a lower bound", () => {
    const cutShort = { type: "run_finished", record: { outcome: "done", ai: { unpriced_tokens: 7 } } };
    expect(rowsAfter([cutShort, ...EVENTS], 39)[3]).toEndWith("2m 5s  at least ~$1.25");
  });

  test("counts an agent's tasks", () => {
    expect(rowsAfter([{ type: "tasks_counted", done: 2, left: 2 }], 39)[1]).toBe("████░░░░░ 2 of 4  2m 5s");
  });

  test("fits any window, and no name can steer the terminal", () => {
    const text = fc.oneof(fc.string({ unit: "binary", maxLength: 80 }), fc.string({ unit: "grapheme", maxLength: 80 }));
    const property = fc.property(text, fc.nat(120), fc.integer({ min: -1, max: 8 }), (name, width, height) => {
      const named = EVENTS.map((event) => ({ ...event, migration: `\x1b[2J${name}`, routine: name, reason: name }));
      const rows = rowsAfter(named, width, height);
      expect(rows.length).toBeLessThanOrEqual(Math.max(0, height));
      expect(rows.filter((row) => Bun.stringWidth(row) > width || /\p{Cc}/u.test(row))).toEqual([]);
    });
    fc.assert(property, { seed: 4, numRuns: 300 });
  });
});

describe("a child's output", () => {
  test("comes out the same however it is split", () => {
    const bytes = Buffer.from("é\x1b[31m赤\x1b[0m\x1b[?1049h🌱\x1b]0;title\x07\x1b[3A10%\r\x1b[K20%\n\x1bcend\x1b[");
    const property = fc.property(fc.uniqueArray(fc.nat(bytes.length)), (cuts) => {
      const scrollback = openScrollback();
      const edges = [0, ...cuts.sort((a, b) => a - b)];
      const pieces = edges.map((edge, index) => {
        scrollback.add(bytes.subarray(edge, edges[index + 1]));
        return scrollback.take(false);
      });
      expect(scrollback.unfinished()).toBe("end");
      expect(pieces.join("") + scrollback.take(true)).toBe("é\x1b[31m赤\x1b[0m🌱10%\r\x1b[K20%\nend");
    });
    fc.assert(property, { seed: 4 });
  });

  test("is not held without bound while its line never ends", () => {
    const scrollback = openScrollback();
    scrollback.add(Buffer.from(`${"x".repeat(100_000)}\x1b[3`));
    expect([scrollback.take(false).length, scrollback.size()]).toEqual([100_000, 3]);
  });
});
