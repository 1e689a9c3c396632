import { expect, test } from "bun:test";
import { filesIn } from "../support/git-hooks.ts";
import { waitFor } from "../support/project.ts";
import { makeRealAiProject } from "../support/real-ai.ts";
import { unreviewed } from "../support/repo.ts";

const MINUTES = 300_000;

async function startExample(name, tool, replies) {
  const project = await makeRealAiProject(tool, replies, { bare: true });
  expect((await project.run("init", "--example", name)).code).toBe(0);
  project.write(".decree/config.yml", unreviewed(project.read(".decree/config.yml")));
  const prompts = () => project.turns().map((turn) => turn.messages.map(({ text }) => text).join("\n"));
  const process = async () => {
    const { code, output } = await project.run("process");
    expect(code, output).toBe(0);
  };
  return Object.assign(project, { prompts, process });
}

/** The to-do command as far as this spec asks. With `reusesIds`, it has a fault that only acceptance.sh finds. */
const todo = (spec, reusesIds = false) => `import fs from "node:fs";
const file = process.env.TODO_FILE;
const [command, ...words] = process.argv.slice(2);
const fail = (code, text) => { console.error(text); process.exit(code); };
let list = { last: 0, items: [] };
try { list = JSON.parse(fs.readFileSync(file, "utf8")); } catch { if (${spec} >= 3 && fs.existsSync(file)) fail(1, file); }
const save = (text) => { fs.writeFileSync(file, JSON.stringify(list)); console.log(text); };
if (command === "add" && words.length > 0) {
  list.last = 1 + (${reusesIds} ? list.items.length : list.last);
  list.items.push({ id: list.last, text: words.join(" "), done: false });
  save("Added " + list.last);
} else if (command === "list") {
  const has = (flag) => ${spec} >= 3 && words.includes(flag);
  const shown = list.items.filter((item) => !(has("--open") && item.done));
  const lines = shown.map(({ id, text, done }) => id + (done ? " [x] " : " [ ] ") + text);
  console.log(has("--json") ? JSON.stringify(shown) : lines.join("\\n") || "Nothing to do.");
} else if (${spec} >= 2 && ["done", "remove"].includes(command)) {
  const item = list.items.find(({ id }) => id === Number(words[0])) ?? fail(1, "no item " + words[0]);
  item.done = true;
  if (command === "remove") list.items = list.items.filter((each) => each !== item);
  save((command === "done" ? "Done " : "Removed ") + item.id);
} else fail(2, "usage: todo COMMAND");
`;

test(
  "greenfield-cli builds its command spec by spec, and the check overrules a false pass",
  async () => {
    const replies = [todo(1), todo(2, true), todo(2), todo(3)].flatMap((content, n) => [
      { write: { path: "todo.js", content } },
      { text: `Summary number ${n}.\nVERDICT: PASS` },
    ]);
    const project = await startExample("greenfield-cli", "pi", replies);
    await project.process();
    expect(["list-0", "remove-0", "safety-0"].map((end) => project.record(end).attempts)).toEqual([1, 2, 1]);
    expect(project.prompts()[4]).toContain("FAILED: todo add call home");
    expect(project.prompts()[6]).toContain("Summary number 0.");
    expect(filesIn(project.read(`${project.runDir("safety-0")}/changes.diff`))).toEqual(["todo.js"]);
    expect((await project.sh("TODO_FILE=t.json node todo.js add milk")).stdout).toBe("Added 1\n");
  },
  MINUTES,
);

test(
  "business-analysis puts twelve documents in reports/",
  async () => {
    const steps = {
      "1-market.md": ["Customers", "Market size", "Unknowns"],
      "2-competitors.md": ["Alternatives", "Position"],
      "3-financials.md": ["Unit economics", "Forecast", "Break-even"],
      "4-recommendation.md": ["Decision", "Risks", "Next steps"],
    };
    const documents = ["01-bike-repair-van", "02-tool-library", "03-bakery-forecasts"].flatMap((idea) =>
      Object.entries(steps).map(([step, headings]) => ({
        path: `reports/${idea}/${step}`,
        text: `# On ${idea}, ${step}\n${headings.map((heading) => `## ${heading}\nIt costs $(5).`).join("\n")}`,
      })),
    );
    const replies = documents.map(({ text }) => ({ text }));
    const project = await startExample("business-analysis", "claude", replies);
    await project.process();
    for (const { path, text } of documents) expect(project.read(path).trim()).toBe(text);
    const last = project.prompts().at(-1);
    for (const { text } of documents.slice(8, 11)) expect(last).toContain(text);
    expect(last).toContain("neither has sold to bakeries before");
    expect(last).not.toContain("tool-library");
  },
  MINUTES,
);

test(
  "creative-pipeline researches, writes a prompt, and draws it offline",
  async () => {
    const replies = [{ text: "Granite and fog." }, { text: "A lighthouse <at night>, #102030 and #f0e0d0." }];
    const project = await startExample("creative-pipeline", "opencode", replies);
    await project.process();
    expect(project.prompts()[1]).toMatch(/two-colour linocut.*signal for a pilot.*Granite and fog/s);
    expect(project.list("art/lighthouse")).toEqual(["image.svg", "prompt.txt", "research.md"]);
    expect(project.read("art/lighthouse/image.svg")).toMatch(/0 0 768 1152.*&lt;at night&gt;.*fill="#f0e0d0"/s);
  },
  MINUTES,
);

test(
  "code-review reviews each commit once, on its schedule",
  async () => {
    const project = await startExample("code-review", "codex", [
      { text: "First finding." },
      { text: "Second finding." },
    ]);
    const commit = (name) =>
      project.sh(`echo "code of ${name}" > ${name}.js; git add -A; git commit -qm "Add ${name}"`);
    const reviewNow = async () => {
      await project.run("send", "--routine", "review", "Look for bugs.");
      await project.process();
    };
    const reviews = async () => (await project.sh("cat reviews/*.md")).stdout;
    const [{ next_run }] = await project.json("cron", "list");
    expect(new Date(next_run).toUTCString()).toMatch(/^(Mon|Tue|Wed|Thu|Fri), .* 09:00:00/);

    await reviewNow();
    await commit("cart");
    await reviewNow();
    expect(await reviews()).toMatch(/Add cart\n\nFirst finding\.\n$/);
    await project.sh("git add -A; git commit -qm 'Keep the review'");
    await reviewNow();
    expect(project.prompts()).toEqual([expect.stringContaining("+code of cart")]);

    await commit("till");
    const cronFile = ".decree/cron/weekday-review.md";
    project.write(".decree/cron/now.md", project.read(cronFile).replace("0 9 * * 1-5", "* * * * *"));
    const daemon = project.start(["daemon"]);
    await waitFor(async () => (await reviews()).includes("Second finding."), "the daemon's review", 60_000);
    daemon.kill("SIGTERM");
    expect(project.prompts()[1]).toMatch(/ways to lose data.*\+code of till/s);
    expect(project.prompts()[1]).not.toContain("+code of cart");
  },
  MINUTES,
);
