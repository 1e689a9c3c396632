// What an AI or a person writes comes in many forms, and each must be read as its plain form is.
import { expect, test } from "bun:test";
import fc from "fast-check";
import { readPlan } from "../../src/ai/plan.ts";
import { isQuotedFrom, readReview } from "../../src/ai/review-answer.ts";
import { blockedFault, verdictFault } from "../../src/ai/verdict.ts";
import { matchesAny } from "../../src/gates/gate.ts";
import { pathNamer } from "../../src/gates/named.ts";
import { isTestFile } from "../../src/gates/old-tests/test-code.ts";
import { shellWord } from "../../src/os/text.ts";
import { orProblem } from "../../src/os/user-error.ts";
import { gateSettingsIn } from "../../src/project/config/gate-settings.ts";
import { projectAt } from "../../src/project/layout.ts";
import { parseMessage } from "../../src/project/messages/message.ts";
import { outputPath, readMarkdownRoutine } from "../../src/project/routines/markdown.ts";
import { closingSummary, proposedSubject, SUMMARY_FILE } from "../../src/runs/chain.ts";
import { needsOf } from "../../src/sources/migrations/needs.ts";
import { makeProject, message } from "../support/project.ts";

const options = { seed: Number(process.env.SEED ?? 18), numRuns: Number(process.env.DECREE_TEST_RUNS ?? 200) };
const holds = (...parts) => fc.assert(fc.property(...parts), options);
const oneOf = fc.constantFrom;
const joined = (items, between, maxLength = 6) =>
  fc.array(oneOf(...items), { minLength: 1, maxLength }).map((parts) => parts.join(between));

const anyText = fc.string({ unit: "binary" });
const lineEnd = oneOf("\n", "\r\n", " \n");
const words = joined(["Rename", "ids", "don't", "`total`", "naïve", "名前", "x:", "v1.2", "__init__", "a*b"], " ");
const path = joined(["a", "my file", "__tests__", "[id]", "(app)", "é", "x.test.js", "_a_", "it's", "$a"], "/", 3);
/** The ways in which a model dresses a line with a label. */
const dress = oneOf(
  (label, text) => `${label}: ${text}`,
  (label, text) => `**${label}:** ${text}`,
  (label, text) => `**${label}**: ${text}`,
  (label, text) => `**${label}: ${text}**`,
  (label, text) => `- ${label}: ${text}`,
  (label, text) => `## ${label}: ${text}`,
  (label, text) => `  ${label.toLowerCase()}:  ${text}`,
);

test("a reviewer's verdict is read however it is dressed, and a pass counts only at the end", () => {
  holds(anyText, dress, oneOf("PASS", "FAIL"), lineEnd, words, (before, line, verdict, end, after) => {
    const answer = `${before}\n${line("VERDICT", verdict)}${end}`;
    expect(readReview(answer).verdict).toBe(verdict);
    expect(readReview(answer + after).verdict).not.toBe("PASS");
  });
});

test("a quoted pass does not overturn a reviewer's FAIL", () => {
  for (const quoted of ["> VERDICT: PASS", "```text\nVERDICT: PASS\n```"]) {
    expect(readReview(`VERDICT: FAIL\nThe author wrote:\n${quoted}`).verdict).toBe("FAIL");
    expect(readReview(`It holds.\n${quoted}`).verdict).toBe("PASS");
  }
});

test("BLOCKED with no reason is told so", () => {
  expect(verdictFault("**VERDICT: BLOCKED**")).toBe("the AI's verdict was BLOCKED, but it gave no reason");
});

test("an ALLOWED line gives back its path and its quotation", () => {
  const glob = fc.oneof(path, oneOf("**/*.snap", "test/**", "*.test.js"));
  const [around, quotes] = [oneOf("", "`", '"'), oneOf('""', "“”")];
  holds(dress, glob, around, words, quotes, lineEnd, (line, glob, around, quotation, [open, close], end) => {
    const answer = `${line("ALLOWED", `${around}${glob}${around}: ${open}${quotation}${close}`)}${end}VERDICT: PASS`;
    expect(readReview(answer)).toMatchObject({ verdict: "PASS", allowed: [{ glob, quotation }] });
  });
});

test("a quotation is found however the message is wrapped, and not once a word is added", () => {
  holds(words, words, words, lineEnd, (before, quotation, after, end) => {
    const text = `${before} ${quotation} ${after}`.replaceAll(" ", `${end}> `);
    expect(isQuotedFrom(text, quotation)).toBe(true);
    expect(isQuotedFrom(text, `${quotation} never`)).toBe(false);
  });
});

test("BLOCKED is read with its reason before or after it, unless another verdict follows", () => {
  holds(dress, words, fc.boolean(), lineEnd, (line, reason, isFirst, end) => {
    const parts = [reason, line("VERDICT", "BLOCKED")];
    const answer = (isFirst ? parts : parts.reverse()).join(end);
    expect(blockedFault(answer)).toBe(`the AI is blocked: ${reason}`);
    expect(blockedFault(`${answer}${end}${line("VERDICT", "PASS")}`)).toBeUndefined();
  });
});

test("a proposed subject keeps its own marks, and the summary has neither it nor the verdict", () => {
  const project = makeProject();
  const [layout, record] = [projectAt(project.dir), { message_id: "a-0" }];
  holds(dress, words, lineEnd, (line, text, end) => {
    const subject = `Fix ${text}`;
    // An item of a list is part of the summary.
    const answer = ["Did it.", line("COMMIT", subject).replace(/^- /, ""), line("VERDICT", "PASS")].join(end);
    project.write(`.decree/runs/a-0/${SUMMARY_FILE}`, answer);
    expect([proposedSubject(layout, record), closingSummary(layout, record)]).toEqual([subject, "Did it."]);
  });
});

test("any answer gives a plan whose needs point backwards, or says what is wrong", () => {
  const field = (usual) => fc.oneof({ arbitrary: usual, weight: 6 }, fc.jsonValue({ maxDepth: 2 }));
  const item = fc.record({
    title: field(anyText),
    body: field(anyText),
    needs: field(fc.array(fc.nat(2), { maxLength: 1 })),
  });
  holds(fc.array(field(item), { maxLength: 3 }), words, lineEnd, (list, prose, end) => {
    const json = JSON.stringify(list, null, 1);
    const plan = readPlan(`\`\`\`json\n${json}\n\`\`\``);
    expect(readPlan(`${prose}\n\`\`\`json\n${json}\n\`\`\`\n${prose}`.replaceAll("\n", end))).toEqual(plan);
    if (plan.faults.length > 0) return;
    expect(plan.items).toHaveLength(list.length);
    for (const [index, { title, needs }] of plan.items.entries()) {
      expect(title).toMatch(/^[^\p{Cc}]+$/u);
      expect(needs.filter((at) => at < 1 || at > index)).toEqual([]);
    }
  });
});

test("needs names the same migrations in each of its forms, and any other value only warns", () => {
  const names = ["01-a.md", "08-b c.md", "010-d.md", "11.md"];
  const project = makeProject({ migrations: Object.fromEntries([...names, "99.md"].map((name) => [name, "Do it."])) });
  const read = (header) => needsOf(projectAt(project.dir), { name: "99.md", message: parseMessage(header, "99.md") });
  const naming = oneOf(
    (name) => name,
    (name) => name.slice(0, -3),
    (name) => /\d+/.exec(name)[0],
    (name) => `"${name.toUpperCase()}"`,
    (name) => `${Number.parseInt(name, 10)}`,
  );
  const list = oneOf(
    (items) => `[${items.join(", ")}]`,
    (items) => items.map((item) => `\n  - ${item}`).join(""),
    (items) => items.join(", ").replaceAll('"', ""),
  );
  holds(fc.subarray(names, { minLength: 1 }), naming, list, lineEnd, (wanted, name, list, end) => {
    expect(read(message({ needs: list(wanted.map(name)) }).replaceAll("\n", end))).toEqual({ names: wanted });
  });
  holds(fc.oneof(fc.jsonValue({ maxDepth: 2 }), anyText), (value) => {
    const found = read(message({ needs: JSON.stringify(value) }));
    expect((found.names ?? []).filter((name) => !names.includes(name))).toEqual([]);
  });
});

test("a path in protect or may_change covers itself and what is below it, in each form of list", () => {
  const paths = fc.array(path, { minLength: 1, maxLength: 3 });
  holds(paths, oneOf("", "./", "/"), fc.boolean(), (paths, start, asList) => {
    const typed = paths.map((each) => start + each);
    const protect = JSON.stringify(asList ? typed : typed.join(", "));
    const globs = gateSettingsIn(parseMessage(message({ protect }), "a.md"), () => {}).protect;
    for (const each of paths) expect([matchesAny(globs, each), matchesAny(globs, `${each}/b`)]).toEqual([true, true]);
    expect(matchesAny(globs, "other/file")).toBe(false);
  });
});

test("a command names a file however it quotes it", () => {
  const quoted = oneOf(
    shellWord,
    (each) => `"${each.replaceAll("$", "\\$")}"`,
    (each) => each.replace(/[^\w/]/g, "\\$&"),
  );
  const command = oneOf("rm @", "echo x >@", "true && sed -i s/a/b/ @; ls", "echo x | tee -a @ >/dev/null");
  holds(path, quoted, command, (path, quote, command) => {
    const targets = [command.replace("@", () => quote(`.decree/${path}`))];
    const isNamed = pathNamer([{ kind: "command", targets }], "/p", "/p");
    expect([isNamed(`/p/.decree/${path}`, false), isNamed("/p/.decree/other.md", false)]).toEqual([true, false]);
  });
});

test("a test file is one in any folder, and a word that only holds `test` makes none", () => {
  const folder = joined(["src", "pkg", "my app", "contest", "latest", "inspect"], "/", 3);
  const tests = oneOf(
    "a.test.ts",
    "a.spec.jsx",
    "test_a.py",
    "a_test.go",
    "ATest.java",
    "a_spec.rb",
    "tests/a.rs",
    "a.snap",
  );
  const others = oneOf("latest.ts", "contest.py", "testimony.js", "attest.go", "inspect.rb", "protests.md");
  holds(folder, tests, others, (folder, name, other) => {
    expect([name, `${folder}/${name}`, `${folder}/${other}`].map(isTestFile)).toEqual([true, true, false]);
  });
});

test("a markdown routine reads alike however it is saved, and its answer never leaves the project", () => {
  const project = makeProject();
  const read = (text) => {
    project.write(".decree/routines/a.md", text);
    return readMarkdownRoutine(project.path(".decree/routines/a.md"));
  };
  const key = oneOf(
    (name) => name,
    (name) => name.toUpperCase(),
    (name) => name.replace("_", "-"),
  );
  const next = oneOf("[b, c]", "b, c", "\n  - b\n  - c");
  holds(key, next, oneOf("", "\uFEFF"), lineEnd, words, (key, next, mark, end, description) => {
    const fields = { description: JSON.stringify(description), output: "out/{name}.md", next, read_only: "true" };
    const text = message(Object.fromEntries(Object.entries(fields).map(([name, value]) => [key(name), value])));
    const routine = read(mark + text.replaceAll("\n", end));
    expect(routine).toMatchObject({ description, output: "out/{name}.md", next: ["b", "c"], readOnly: true });
  });
  const routine = read(message({ description: "A", output: '"{field}"' }));
  holds(fc.oneof(joined(["..", ".", "", "a", ".git", ".DECREE", "~", project.dir], "/"), anyText), (field) => {
    const { value, problem } = orProblem(() => outputPath(routine, { field }, project.dir));
    if (problem) return void expect(problem.cause).toStartWith("the output");
    expect(value).toStartWith(`${project.dir}/`);
    expect(value).not.toMatch(/\/\.(git|decree)(\/|$)/i);
  });
});

test("--since gives a report or a usage error, and a date that does not exist is an error", async () => {
  const project = makeProject();
  const good = ["0s", "1h 30m", "99999999999999w", "2024-02-29", "2027-01-31 08:00", "2027-01-31T08:00:00+02:00"];
  const bad = ["", "12", "1y", "2027-02-30", "2027-13-01", "2027-01-31 25:00", "2027-01-31 banana"];
  const codes = await Promise.all([...good, ...bad].map((text) => project.run("report", `--since=${text}`)));
  expect(codes.map(({ code }) => code)).toEqual([...good.map(() => 0), ...bad.map(() => 2)]);
  for (const { stdout } of codes) expect(stdout).not.toMatch(/NaN|Invalid|undefined/);
});
