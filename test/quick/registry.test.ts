import { expect, test } from "bun:test";
import { chmodSync, lstatSync, mkdirSync, rmSync, statSync } from "node:fs";
import fc from "fast-check";
import { loadConfig } from "../../src/project/config/load.ts";
import { projectAt } from "../../src/project/layout.ts";
import { loadSyncedConfig } from "../../src/project/routines/registry.ts";
import { makeProject } from "../support/project.ts";

const CONFIG = ".decree/config.yml";

/** One project for every case: each call replaces its config and its scripts. */
function syncer() {
  const project = makeProject();
  return (config, scripts, shared = []) => {
    project.write(CONFIG, config);
    for (const [folder, names] of Object.entries({ ".decree/routines": scripts, common: shared })) {
      rmSync(project.path(folder), { recursive: true, force: true });
      mkdirSync(project.path(folder));
      for (const name of names) project.write(`${folder}/${name}.sh`, "");
    }
    const { warnings } = loadSyncedConfig(projectAt(project.dir));
    return { text: project.read(CONFIG), warnings, config: loadConfig(projectAt(project.dir)).config };
  };
}

const NEW = "  new:\n    enabled: true\n";
test.each([
  ["an empty file", "", `routines:\n${NEW}`],
  ["only a comment", "# hi", `# hi\nroutines:\n${NEW}`],
  ["a null document", "~\n", `\nroutines:\n${NEW}`],
  ["document markers", "---\n...\n", `---\nroutines:\n${NEW}...\n`],
  ["an empty block", "routines: # mine\nx: 1\n", `routines: # mine\n${NEW}x: 1\n`],
  ["an empty flow map", "routines: {} # mine\n", `routines: # mine\n${NEW}`],
  ["a BOM and CRLF", "\ufeffRoutines:\r\n", `\ufeffRoutines:\r\n${NEW.replaceAll("\n", "\r\n")}`],
  [
    "a flow map with comments",
    "routines: {\n  old: {check: 'a'}, # why\n }\n",
    "routines: {\n  old: {check: 'a', deprecated: true}, new: { enabled: true }, # why\n }\n",
  ],
  [
    "a setting that is commented out",
    "routines:\n  old:\n    deprecated: true\n    # timeout_s: 5\n# end\n",
    `routines:\n  old:\n    deprecated: true\n    # timeout_s: 5\n${NEW}# end\n`,
  ],
  [
    "an alias",
    "x: &slow {timeout_s: 9}\nroutines:\n  old: *slow\n",
    `x: &slow {timeout_s: 9}\nroutines:\n  old:\n    <<: *slow\n    deprecated: true\n${NEW}`,
  ],
])("a sync edits a config with %s", (_, before, after) => {
  expect(syncer()(before, ["new"])).toMatchObject({ text: after, warnings: [] });
});

test("an edit that would change another entry is not saved, and says so", () => {
  const config = "routines:\n  gone: &same\n    enabled: true\n  here: *same\n";
  const { text, warnings } = syncer()(config, ["here"]);
  expect([text, warnings[0].cause]).toEqual([config, expect.stringContaining("the registry was not updated")]);
});

test("the entries of an absent shared folder are left alone", () => {
  const config = "routine_source: unmounted\nshared_routines:\n  lint:\n    enabled: true\n";
  expect(syncer()(config, []).text).toBe(config);
});

test("a dry run saves nothing, and a sync keeps the file's mode and the link to it", async () => {
  const project = makeProject({ config: "# mine\n", routines: { develop: "true" } });
  await project.sh("mv .decree/config.yml real.yml; ln -s ../real.yml .decree/config.yml");
  chmodSync(project.path("real.yml"), 0o600);
  await project.run("process", "--dry-run");
  expect(project.read("real.yml")).toBe("# mine\n");
  await project.run("routine-sync");
  expect(project.read("real.yml")).toBe("# mine\nroutines:\n  develop:\n    enabled: true\n");
  const { ino, mode } = statSync(project.path("real.yml"));
  await project.run("routine-sync");
  expect([lstatSync(project.path(CONFIG)).isSymbolicLink(), mode & 0o777]).toEqual([true, 0o600]);
  expect(statSync(project.path("real.yml")).ino).toBe(ino);
});

const NAMES = [
  ...[
    "develop",
    "Develop",
    "a-b",
    "a_b",
    "deploy/staging",
    "two words",
    "é",
    "007",
    "1.10",
    "7",
    "true",
    "null",
    "yes",
  ],
  ...["a: b", "a #b", "it's", '"q"', "*x", "[x]", "a,b", "- x", "$&", "<<", "enabled", "toString", "prototype"],
  ...["constructor", "__proto__", "line\nbreak", "x".repeat(200)],
];
const maybe = (...texts) => fc.constantFrom("", ...texts);
const entry = fc.record({
  name: fc.constantFrom(...NAMES),
  script: fc.boolean(),
  listed: fc.constantFrom(true, true, false),
  enabled: fc.constantFrom(undefined, true, false),
  deprecated: fc.constantFrom(undefined, undefined, true, false),
  check: fc.constantFrom(undefined, "make", "|"),
  flow: fc.boolean(),
  reversed: fc.boolean(),
  empty: maybe(" null", " ~", " {}", " []"),
  comment: maybe(" # note", "   #: {x}"),
  below: maybe("blank", "comment"),
});
const block = fc.record({
  entries: fc.uniqueArray(entry, { selector: ({ name }) => name, maxLength: 5 }),
  style: fc.constantFrom("block", "block", "flow", "absent"),
  empty: maybe(" null", " {}", " []"),
  comment: maybe(" # the registry"),
});
const configs = fc.record({
  routines: block,
  shared_routines: block,
  indent: fc.constantFrom(" ", "  ", "    "),
  margin: maybe("", "  "),
  head: maybe("# top\n\n", "---\n"),
  tail: maybe("unknown: [1,   2]\n", "# last\n", "check: |\n  make\n", "ai:\n  allow:\n  - npm\n", "x:\n"),
  newline: fc.constantFrom("\n", "\r\n"),
  bom: maybe("\ufeff"),
  cutShort: fc.boolean(),
});

function entryText(entry, indent, inFlow) {
  const key = /^[\w/.é -]+$/.test(entry.name) && entry.name !== "- x" ? entry.name : JSON.stringify(entry.name);
  const settings = ["enabled", "check", "deprecated"].filter((name) => entry[name] !== undefined);
  const lines = (entry.reversed ? settings.reverse() : settings).map((name) => `${name}: ${entry[name]}`);
  const flow = `{${lines.join(", ").replace("|", "make")}}`;
  if (inFlow) return `${key}: ${lines.length === 0 ? entry.empty : flow}`;
  const inner = indent + indent;
  const below = { "": "", blank: "\n", comment: `${inner}# timeout_s: 5\n` }[entry.below];
  if (lines.length === 0 || entry.flow)
    return `${indent}${key}:${lines.length === 0 ? entry.empty : ` ${flow}`}${entry.comment}\n${below}`;
  const body = lines.map((line) => `${inner}${line.replace("|", `|\n${inner}  make`)}\n`).join("");
  return `${indent}${key}:${entry.comment}\n${body}${below}`;
}

function configText(spec) {
  const blocks = ["routines", "shared_routines"].map((key) => {
    const { entries, style, empty, comment } = spec[key];
    const listed = entries.filter((each) => each.listed).map((each) => entryText(each, spec.indent, style === "flow"));
    if (style === "absent") return "";
    if (style === "flow") return `${key}: {${listed.join(", ")}}${comment}\n`;
    return `${key}:${listed.length === 0 ? empty : ""}${comment}\n${listed.join("")}`;
  });
  const body = `routine_source: common # ours\n${blocks.join("")}${spec.tail}`.replace(/^(?=.)/gm, spec.margin);
  const text = `${spec.head || "\n"}${body}`;
  return spec.bom + (spec.cutShort ? text.trimEnd() : text).replaceAll("\n", spec.newline);
}

/** What each entry must say afterwards, worked out from the case and not from any parser. */
function expectedEntries({ entries, style }, enabledIfNew) {
  return entries.flatMap(({ name, script, listed, enabled }) => {
    if (listed && style !== "absent") return [[name, enabled ?? true, !script]];
    return script ? [[name, enabledIfNew, false]] : [];
  });
}

const isSubsequence = (part, whole) => {
  let at = 0;
  for (const item of whole) if (item === part[at]) at++;
  return at === part.length;
};

test("whatever its layout, a sync keeps a config's meaning and every line that need not change", () => {
  const sync = syncer();
  const property = fc.property(configs, (spec) => {
    const before = configText(spec);
    const scripts = [spec.routines, spec.shared_routines].map(({ entries }) =>
      entries.filter(({ script }) => script).map(({ name }) => name),
    );
    const { text, warnings, config } = sync(before, ...scripts);
    expect(warnings).toEqual([]);
    for (const key of ["routines", "shared_routines"]) {
      const found = Object.entries(config[key]).map(([name, each]) => [name, each.enabled, each.deprecated]);
      expect(found.sort()).toEqual(expectedEntries(spec[key], key === "routines").sort());
    }
    const mayChange = /deprecated|[{[~]|: null/;
    const untouched = before.split(spec.newline).filter((line) => !mayChange.test(line));
    expect(isSubsequence(untouched, text.split(spec.newline))).toBe(true);
    const comments = (yaml) => yaml.match(/#[ :][^\r\n]*/g);
    expect(comments(text)).toEqual(comments(before));
    expect(text.replaceAll(spec.newline, "")).not.toMatch(/[\r\n]/);
    expect(sync(text, ...scripts).text).toBe(text);
  });
  fc.assert(property, { seed: 36, numRuns: 200 });
});
