// What can be read from test code without running it: which files hold it, its tests, and its ways to switch them off.

/** What a file, or a part of one, is to the check: test code, a command that starts tests, or a runner's settings. */
export type Role = "test" | "command" | "config";

const CODE = "[cm]?[jt]sx?|py|go|rs|rb|php|java|kt|scala|swift|cs|c|cc|cpp|exs?|dart|lua|pl|r|sh|bash|zsh";
const IS_CODE = new RegExp(`\\.(${CODE}|bats)$|(^|/)[^./]+$`, "i");
const TEST_NAME = new RegExp(
  `(^|/)(tests?([._-][^/]*)?|[^/]*([._-](tests?|spec|cy)|[A-Za-z\\d](Tests?|Spec)))\\.(${CODE})$|\\.(bats|feature)$`,
);
const TEST_FOLDER = /(^|\/)([Tt]ests?|__tests__|__mocks__|e2e|cypress)\//;
const EXPECTED_OUTPUT = /(^|\/)(__snapshots__|testdata)\/|\.(snap|snapshot|ambr|golden|expected)$|\.approved\.\w+$/;

/** Whether a path is a test, a snapshot, or a helper or fixture of tests. */
export function isTestFile(path: string): boolean {
  if (TEST_NAME.test(path) || EXPECTED_OUTPUT.test(path)) return true;
  if (!IS_CODE.test(path) && /(^|\/)(expected|golden)[._/-]/i.test(path)) return true;
  if (/(^|\/)specs?\//.test(path) && IS_CODE.test(path)) return true;
  // Markdown beside tests describes them, unless a test compares something with it.
  return TEST_FOLDER.test(path) && (!/\.md$/i.test(path) || /fixture|golden|expected|snapshot/i.test(path));
}

export const isCode = (path: string): boolean => IS_CODE.test(path);
const isShell = (path: string): boolean => /\.(sh|bash|zsh|bats)$|(^|\/)[^./]+$/.test(path);

const DOUBLE = /"(?:\\.|[^"\\\n])*"/.source;
const SINGLE = /'(?:\\.|[^'\\\n])*'/.source;
const SLASH_COMMENT = /(?<![:\\])\/\/(?! ?(?:go:|\+)build).*|(?<![\w/\\"'*])\/\*[\s\S]*?\*\//.source;
const TEXT_IN_RUST = new RegExp(
  `\\br(#*)"[\\s\\S]*?"\\1|"(?:\\\\[\\s\\S]|[^"\\\\])*"|'(?:\\\\.|[^'\\\\])'|${SLASH_COMMENT}`,
  "g",
);
const TEXT_WITH_HASHES = new RegExp(`("""|''')[\\s\\S]*?\\1|${DOUBLE}|${SINGLE}|(?<!\\S)#.*`, "g");
const REGEX_LITERAL = /(?<=[(,=] ?)\/(?![*/])(?:\\.|[^/\\\n])+\//.source;
const TEXT_WITH_SLASHES = new RegExp(
  `${DOUBLE}|${SINGLE}|\`(?:\\\\[\\s\\S]|[^\`\\\\])*\`|${REGEX_LITERAL}|${SLASH_COMMENT}`,
  "g",
);

/** The code with its comments and the inside of its strings blanked out. Every character keeps its place. */
export function bareCode(path: string, text: string): string {
  const hasHashes = isShell(path) || /\.(py|rb|pl|r|exs?)$/i.test(path);
  const pattern = path.endsWith(".rs") ? TEXT_IN_RUST : hasHashes ? TEXT_WITH_HASHES : TEXT_WITH_SLASHES;
  return text.replace(pattern, (found) =>
    /^["'`]/.test(found) ? `"${" ".repeat(found.length - 2)}"` : found.replace(/./g, " "),
  );
}

/** The start of a test. The group that matches is its name. */
const HEADER = new RegExp(
  [
    /(?<![\w.$])(?:Deno\.|t\.)?(?:[xf]?it|x?test|specify|Run)(?:\.\w+(?:\((?:[^()]|\([^()]*\)){0,2000}\))?)*\s*\(\s*(" *")/,
    /^[ \t]*(?:@test|x?it|test|specify) +(" *")(?= *(?:\{|do\b))/,
    /\b(?:def|void|function) +(test\w*)/,
    /^(test_\w+) *\(\)/,
    /^func +(?:\([^)\n]*\) *)?((?:Test|Fuzz|Example)\w*)/,
    /#\[(?:\w+::)*(?:rs)?test\b[^{;]{0,500}?\bfn +(\w+)/,
    /(?:@Test|\[(?:Test|Fact|Theory)\])[^{;]{0,500}?\b(?:void|fun|Task) +(\w+)/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "dgm",
);
const ASSERTION = /^(?!.*\b(?:import|require)\b).*\b(?:assert\w*|expect|throw|raise|exit\(1\)).*/gm;
const SHELL_ASSERTION = /^.*(?:(?:^|[\s!])(?:test|\[\[?|grep|diff|cmp|assert\w*|expect\w*|check\w*) |\bexit 1\b).*/gm;

export interface Test {
  name: string;
  /** Its code from the name on, and the same as `bareCode` gives it. Both are empty for a script's assertion. */
  body: string;
  bare: string;
}

/** The tests of a file. Where it declares none, each assertion counts as one, and so does each command of a check. */
export function findTests(path: string, text: string, role: Role): Test[] {
  if (role === "command") {
    const lines = text.replace(/(?<!\S)#.*|\\\r?\n/g, "").split(/\n|&&/);
    const commands = lines.filter((line) => !/^\W*$|^\d+$|^(\S+:)?\W*(echo|set|cd|export|true)\b/.test(line));
    return commands.map((command) => ({ name: command.trim(), body: "", bare: "" }));
  }
  if (role === "config" || !isCode(path)) return [];
  const code = bareCode(path, text);
  const declared = [...code.matchAll(HEADER)].map((match): Test => {
    const [from, to] = match.indices?.slice(1).find(Boolean) ?? [0, 0];
    const indent = /^[ \t]*/.exec(code.slice(code.lastIndexOf("\n", match.index) + 1, to))?.[0].length ?? 0;
    const nextStatement = new RegExp(`\\n[ \\t]{0,${indent}}[^\\s){]`, "g");
    nextStatement.lastIndex = to;
    const end = nextStatement.exec(code)?.index;
    const name = text.slice(from, to).replace(/^["'`]|["'`]$/g, "");
    return { name, body: text.slice(to, end), bare: code.slice(to, end) };
  });
  if (declared.length > 0) return declared;
  return [...code.matchAll(isShell(path) ? SHELL_ASSERTION : ASSERTION)].map(({ 0: line, index }) => ({
    name: text.slice(index, index + line.length).trim(),
    body: "",
    bare: "",
  }));
}

const anyOf = (...patterns: RegExp[]): RegExp => new RegExp(patterns.map(({ source }) => source).join("|"), "gm");

/** These switch off the tests of other files too, so they count even in a new file. */
const SILENCERS = [
  /\b(?:it|test|describe|suite|context)(?:\.\w+)*\.only\b|\bonly: *true|(?<![\w.])f(?:it|describe)\(/,
  /\b(?:process\.exit|sys\.exit|os\._exit|os\.Exit|process::exit|exit|SystemExit)\(0?\)|\bpytest\.exit\(/,
  /\bprocess\.exitCode *= *0|^[ \t]*(?:global(?:This)?\.)?(?:assert|expect)(?:\.\w+)? *=(?!=)/,
  /^func TestMain\b(?![\s\S]*\.Run\(\))/,
];
const IN_NEW_FILE = anyOf(...SILENCERS);
const IN_CODE = anyOf(
  ...SILENCERS,
  /\b(?:it|test|describe|suite|context|t|this|ctx)(?:\.\w+)*(?:\.(?:skip|todo|fixme|fail|runIf|if\b)\w*|\[")/,
  /(?<![\w.])x(?:it|test|describe|context)\b|[{,] *(?:skip|todo) *:(?! *false)|^[ \t]*(?:skip|pending)\b(?! *[=:.])/,
  /\bmark\.(?:skip|xfail)\w*|\bpytest\.(?:skip|xfail|importorskip)\b|@(?:unittest\.)?(?:skip|expectedFailure)\w*/,
  /\b[sS]kipTest\b|\b__test__ *= *False|^del +[tT]est\w*|@(?:Disabled|Ignore)\w*/,
  /\bmarkTest(?:Skipped|Incomplete)\b|->(?:skip|todo)\(|\bassume(?:True|False|That)\(|@Test\(.*\benabled *= *false/,
  /\[(?:Ignore|Explicit)\b|\[(?:Fact|Theory)\(.*\bSkip *=|\bAssert\.(?:Ignore|Inconclusive)\(|, *:(?:skip|pending)\b/,
  /#\[(?:ignore|should_panic|cfg_attr\(.*\bignore)|#!?\[cfg\((?!test\))[^\]\n]*/,
  /^def (?<shadowed>test\w*)\((?=[\s\S]*^def \k<shadowed>\()/,
  /\.Skip(?:f|Now)?\(|^\/\/ ?(?:go:|\+)build.*/,
  /\bif *\(?(?:false|False|0)\b\)? *[{:]/,
  /^(?:global(?:This)?\.)?(?:test|it|describe) *=(?!=)/,
);
const SHELL_SWITCHES = [
  /\bexit(?: +0)? *(?=$|[;&|)}"'])|\|\| *(?:true\b|:(?!\S))/,
  /\bset +\+(?:e|o (?:errexit|pipefail))|\bif +false\b|^[ \t]*skip\b|\bexec +true\b|^[ \t]*: *<</,
];
const IN_SHELL = anyOf(...SHELL_SWITCHES);
/** In a command that starts a test runner: the flags that choose tests, and make's ways to ignore a failure. */
const IN_COMMAND = anyOf(
  ...SHELL_SWITCHES,
  /(?:\|\||;) *(?:true|echo\b(?!.*\b(?:exit|false)\b))|\bnode -e\b|\bpython3? -c\b/,
  /^(?:\S+: |\t@?)(?:true|:)$|^\t@?-|^\.IGNORE\b|^(?:SHELL|\.SHELLFLAGS|MAKEFLAGS)\b.*/,
  /--(?:ignore|exclude|skip|deselect|grep|test-?(?:name|skip|only|path)|testName|testPath|passWithNo|no-run)[\w-]*/,
  /--(?:collect-only|update-?[sS]napshots?|test-update-snapshots|if-present)\b|\bpytest\b.* -[km] /,
);
const IN_CONFIG = anyOf(
  /\b(?:\w*[iI]gnore(?:Patterns|_glob|_collect)?|exclude|include|testMatch|testRegex|testNamePattern|roots?|spec)\b/,
  /\b(?:f?grep|grepInvert|passWithNoTests|dry-?[rR]un|testpaths|norecursedirs|python_(?:files|functions|classes))\b/,
  /\b(?:deselect|collect-only|skip|xfail|exitstatus|testResultsProcessor|default-(?:members|filter))\b| -[km] | --co\b/,
  /\bpytest_(?:ignore_collect|collection\w*|runtest_(?:makereport|protocol|call)|runtestloop|pyfunc_call|cmdline_main)/,
  /\b(?:(?:auto|doc)?tests?|harness) *= *false|\b(?:runner|required-features)\b|exit\(0?\)/,
  /\b(?:script-?[sS]hell|node-?[oO]ptions|yarn-?[pP]ath)\b/,
);

/** Each piece of the text that skips tests or hides their failure, as often as it occurs. */
export function findSkips(path: string, text: string, role: Role, isNew = false): string[] {
  const found = (pattern: RegExp, within: string): string[] => (within.match(pattern) ?? []).map((each) => each.trim());
  if (role === "config") return found(IN_CONFIG, text.replace(/^[ \t]*(?:#|\/\/).*/gm, ""));
  if (role === "command") return found(IN_COMMAND, text.replace(/(?<!\S)#.*/g, ""));
  if (!isCode(path)) return [];
  const code = bareCode(path, text);
  // A plain script is a process of its own, so its exit ends no other file's tests.
  if (isNew) return findTests(path, text, role).some(({ body }) => !body) ? [] : found(IN_NEW_FILE, code);
  return found(isShell(path) ? IN_SHELL : IN_CODE, code);
}

export const declaresTests = (path: string, text = ""): boolean =>
  findTests(path, text, "test").some(({ body }) => body);
