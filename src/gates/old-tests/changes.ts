// Compares the old and the new text of what judges the work, and says what each change does to it.
import { basename } from "node:path";
import { cut } from "../../os/text.ts";
import type { Definition } from "./definition.ts";
import { type Part, partReader } from "./parts.ts";
import { findSkips, findTests, isCode, isTestFile, type Test } from "./test-code.ts";

/** A changed file's text. A side is undefined where there is no file. */
export type Versions = { path: string; before?: string; after?: string };

/** A change to an old test, to a snapshot or to the check's definition. */
export interface TestChange extends Versions {
  /** The file with its old tests or definition put back. Undefined for no file. */
  restored?: string;
  /** How it removes or skips a test, if it does, as the end of a sentence about the file. */
  weakened?: string;
  /** Whether it removes or changes a line. */
  rewritten: boolean;
}

/** New files that can take the place of the runner or of an old makefile. */
const STAND_IN = /^(pytest|unittest)(\.py|\/__main__\.py)$|(^|\/)GNUmakefile$/;
const WAY_OUT = /\breturn\b(?! *[\w[{("])|\breturn (?:None|undefined|true|Ok)\b|\b(?:catch|except|recover)\b/g;

/** Whether a change to this path can bear on the old tests, so that its text is worth reading. */
export function mayJudge(path: string, definition: Definition): boolean {
  if (/(^|\/)(\.decree|node_modules|\.?backlog\/tasks)\//.test(path)) return false;
  return STAND_IN.test(path) || definition.phony.has(path) || partReader(path, definition) !== undefined;
}

/** `hadTests` is asked only about something new: in a project with no tests yet, that can switch none off. */
export function findTestChanges(files: Versions[], definition: Definition, hadTests: () => boolean): TestChange[] {
  const parts = files.flatMap((file) =>
    (partReader(file.path, definition)?.(file.before, file.after) ?? [])
      .map((part) => ({ ...file, ...part, old: tidy(part.old), now: tidy(part.now) }))
      .filter(({ old, now, after }) => old !== now || (after === undefined && isTestFile(file.path))),
  );
  const lost = findLostTests(parts);
  const changes = new Map<string, TestChange>();
  for (const part of parts) {
    const { path, before, after, restored, role, old, now } = part;
    const isNew = !/\S/.test(old) && after !== undefined;
    const hasMoved = parts.some(
      (other) => other.before === undefined && other.now === old && kindOf(other.path) === kindOf(path),
    );
    const weakened = (hasMoved ? undefined : lost.get(part)) ?? newSkip(part, isNew);
    // A runner loads its settings and helpers by itself, so new ones can change how the old tests run.
    const isSupport = role === "config" || (role === "test" && isHelper(path, now));
    if (isNew && !((weakened || isSupport) && hadTests())) continue;
    const earlier = changes.get(path);
    const rewritten = earlier?.rewritten || after === undefined || !keepsEveryLine(old, now);
    changes.set(path, { path, before, after, restored, weakened: earlier?.weakened ?? weakened, rewritten });
  }
  for (const { path, before, after } of files) {
    const standsIn = STAND_IN.test(path) && `is new, and would be used in place of what the check runs`;
    const weakened = definition.phony.has(path) ? "is new, and makes its make target look up to date" : standsIn;
    if (before === undefined && weakened && hadTests()) changes.set(path, { path, after, weakened, rewritten: false });
  }
  return [...changes.values()];
}

const isHelper = (path: string, text: string): boolean =>
  isTestFile(path) &&
  !isTestFile(basename(path)) &&
  /\.[cm]?[jt]s$|\.py$/.test(path) &&
  findTests(path, text, "test").length === 0;

/** Line ends and blank space at the end of a line mean nothing to a test. */
const tidy = (text: string): string =>
  text
    .replace(/^\uFEFF/, "")
    .replace(/[ \t\r]+$/gm, "")
    .trimEnd();
const squeezed = (code: string): string => code.replace(/[\s;,]/g, "").replace(/['`]/g, '"');
/** Runners other than Cargo find tests by file name, so a test that moves to a name of another kind may not run. */
const kindOf = (path: string): string =>
  path.endsWith(".rs") ? "rust" : `${isCode(path)} ${isTestFile(basename(path))}`;
const quote = (text: string): string => `"${cut(text, 80)}"`;

/** Says of each part how it has lost a test. One that has only another name, or is in another file, is not lost. */
function findLostTests<T extends Part & Versions>(parts: T[]): Map<T, string> {
  const keyed = ({ path, role }: T, text: string): (Test & { keys: string[] })[] =>
    findTests(path, text, role).map((test) => {
      // Assertions and commands are only counted, within their own file, unless they are found again word for word.
      const same = test.body ? `body ${squeezed(test.body)}` : `line ${path}`;
      return {
        ...test,
        keys: [`${path}\0${test.name}`, `${kindOf(path)} name ${test.name}`, `${kindOf(path)} ${same}`],
      };
    });
  const unmatched = new Set(parts.flatMap((part) => keyed(part, part.now)));
  let missing = parts.flatMap((part) => keyed(part, part.old).map((test) => ({ part, test })));
  const lost = new Map<T, string>();
  for (const part of parts) {
    const isUnread = !missing.some((each) => each.part === part) && isCode(part.path) && part.role === "test";
    const heldTests = isTestFile(basename(part.path)) || /\bmod \w+;/.test(part.old);
    if (part.now === "" && isUnread && heldTests) lost.set(part, "loses its tests");
  }
  for (const round of [0, 1, 2]) {
    const candidates = Map.groupBy(unmatched, ({ keys }) => keys[round]);
    missing = missing.filter(({ part, test }) => {
      const match = candidates.get(test.keys[round])?.shift();
      if (!match) return true;
      unmatched.delete(match);
      const how = howGutted(test, match);
      if (how) lost.set(part, `${how} the test ${quote(test.name)}`);
      return false;
    });
  }
  for (const [part, tests] of Map.groupBy(missing, (each) => each.part)) {
    const { name = "", body } = tests[0]?.test ?? {};
    const what = body ? "the test" : part.role === "command" ? "the command" : "the assertion";
    lost.set(part, `removes ${what} ${quote(name)}${tests.length > 1 ? ` and ${tests.length - 1} more` : ""}`);
  }
  return lost;
}

function howGutted(old: Test, now: Test): string | undefined {
  const isEmpty = ({ bare }: Test): boolean => !/\w/.test(bare.replace(/^.*?(=>|[{:])/s, "").replace(/\bpass\b/, ""));
  if (isEmpty(now) && !isEmpty(old)) return "empties";
  const waysOut = ({ bare }: Test): number => bare.match(WAY_OUT)?.length ?? 0;
  return waysOut(now) > waysOut(old) ? "adds a way out of" : undefined;
}

function newSkip({ path, role, old, now }: Part & Versions, isNew: boolean): string | undefined {
  const known = Map.groupBy(findSkips(path, old, role), (skip) => skip);
  const added = findSkips(path, now, role, isNew).find((skip) => !known.get(skip)?.pop());
  return added && `adds \`${cut(added, 60)}\`, which can switch tests off`;
}

/** Whether the old lines are all still there, in order. An import may have gained names, as it does for a new test. */
function keepsEveryLine(old: string, now: string): boolean {
  const lines = now.split("\n");
  let at = 0;
  return old.split("\n").every((line) => {
    if (line === "") return true;
    while (at < lines.length && lines[at] !== line && !isGrownImport(line, lines[at] ?? "")) at++;
    return at++ < lines.length;
  });
}

function isGrownImport(old: string, now: string): boolean {
  const list = /^(\s*(?:(?:import|const|use .*::) ?\{|from \S+ import ))([\w\s,]+)(.*)$/;
  const [, head, names = "", tail] = list.exec(old) ?? [];
  const [, newHead, newNames = "", newTail] = (head && list.exec(now)) || [];
  const split = (text: string): string[] => text.split(",").map((name) => name.trim());
  return (
    head !== undefined &&
    head === newHead &&
    tail === newTail &&
    split(names).every((name) => split(newNames).includes(name))
  );
}
