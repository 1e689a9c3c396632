// A night like the README's, and its morning. With SHOW_MORNING=1 it prints what the terminal did.
import { expect, test } from "bun:test";
import { shellWord } from "../../src/os/text.ts";
import { decreeBin, makeProject, message, startInTerminal } from "../support/project.ts";

/** For each spec: its title, what it needs, what the AI does, and what it then says. */
const SPECS = {
  "01-store": ["Keep the to-dos in a file", "[]", "lines 38 store.js", "Items live in todos.json, through store.js."],
  "02-add": [
    "Add a to-do",
    "[01]",
    "lines 24 add.js; once || echo BROKEN >>add.js",
    "`todo add TEXT` appends an item and prints its id.",
  ],
  "03-list": [
    "List the to-dos",
    "[01]",
    "lines 31 list.js; told 'open ones first' && lines 36 list.js",
    "`todo list` prints a line for each item.",
  ],
  "04-colour": ["Colour the list", "[03]", "lines 17 colour.js", "Done items are green, and late ones red."],
  "05-done": [
    "Mark a to-do as done",
    "[01]",
    "once || limit; lines 22 done.js",
    "`todo done ID` ticks an item, or exits 1 if there is none.",
  ],
  "06-ids": [
    "Start ids at 1",
    "[01]",
    "lines 3 ids.js; echo 'expect(first.id).toBe(1)' >test/ids.test.js",
    "The first id is now 1, and its test says so.",
  ],
  "07-sync": [
    "Sync with the team's server",
    "[01]",
    "verdict='BLOCKED: the server has no address or API'",
    "I changed nothing.",
  ],
  "08-export": ["Export as CSV", "[01]", "lines 29 export.js", "`todo export` writes CSV to stdout."],
};

const CLAUDE = `prompt=$(cat) verdict=PASS cost=0.$((RANDOM % 50 + 21))
told() { [[ $prompt == *"$1"* ]]; }
lines() { seq "$1" >"$2"; sleep 1; }
once() { ! mkdir "$HOME/$DECREE_MIGRATION" 2>/dev/null; }
end() { printf '{"type":"result","subtype":"success","session_id":"s%s","usage":{"input_tokens":41000,"output_tokens":2300},"total_cost_usd":%s,%s}\\n' $$ $cost "$1"; }
limit() {
  reset=$(($(date +%s) + 2)) cost=0.12; [ $((reset % 60)) != 0 ] || reset=$((reset + 1))
  echo '{"type":"rate_limit_event","rate_limit_info":{"status":"rejected","resetsAt":'$reset'}}'
  end '"is_error":true,"api_error":"usage_limit_reached","result":"You have hit your 5-hour limit"'; exit 1
}
echo '{"type":"system","subtype":"init","session_id":"s'$$'","apiKeySource":"ANTHROPIC_API_KEY"}'
if told 'reviewing a change'; then
  cost=0.08 said='It does what was asked.'
  told ids.test.js && said='ALLOWED: test/ids.test.js: \\"Start ids at 1\\"'
else case $DECREE_MIGRATION in
${Object.entries(SPECS)
  .map(([name, [, , work, said]]) => `${name}.md) ${work}; said=${shellWord(said)};;`)
  .join("\n")}
esac; fi
end '"is_error":false,"result":"'"$said"'\\nVERDICT: '"$verdict"'"'`;

test("a night of eight specs is read, corrected and proposed with decree's own output alone", async () => {
  const project = makeProject({
    bare: true,
    programs: { claude: CLAUDE, decree: `exec ${shellWord(decreeBin)} "$@"` },
    files: {
      "test/ids.test.js": "expect(first.id).toBe(0)\n",
      "check.sh": "! grep -s BROKEN ./*.js && { [ ! -e ids.js ] || grep -q 1 test/*; }\n",
    },
  });
  await project.sh("git init -q -b night; decree init --ai claude; echo 'check: bash check.sh' >>.decree/config.yml");
  await project.sh("git add -A; git commit -qm start");
  for (const [name, [title, needs]] of Object.entries(SPECS))
    project.write(
      `.decree/migrations/${name}.md`,
      message({ routine: "develop", review: true, needs }, `# ${title}\n`),
    );
  const type = async (code, ...args) => {
    const terminal = startInTerminal(project, args, { cols: 100, rows: 30, env: { TERM: "dumb" } });
    const exited = await terminal.exited;
    await Bun.sleep(100);
    const text = terminal.text().replaceAll("\r\n", "\n");
    if (process.env.SHOW_MORNING) console.log(`$ decree ${args.map(shellWord).join(" ")}\n${text}`);
    expect(exited, text).toBe(code);
    return text;
  };

  await type(1, "process", "--keep-going");
  expect(await type(0, "status")).toContain("Flag: 06-ids.md");
  const report = await type(0, "report");
  expect(report).toMatch(
    /7 done, 1 \w+, .*for review[\s\S]*blocked +07-sync.md[\s\S]*flag +06-ids.md[\s\S]*2 attempts/,
  );
  expect(report.split("\n").length).toBeLessThanOrEqual(30);
  await type(0, "undo", "04");
  await type(0, "retry", "03", "-m", "Show the open ones first.");
  await type(0, "skip", "07");
  await type(0, "process");
  const { stdout } = await project.run("report");
  if (process.env.SHOW_MORNING) console.log(stdout);
  expect(stdout).toContain("(04-colour.md): undone");
  expect(["colour.js", "done.js", "ids.js"].map(project.exists)).toEqual([false, true, true]);
  expect(project.lines("list.js")).toHaveLength(36);
});
