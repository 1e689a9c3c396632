import { relative } from "node:path";
import { type PlanItem, planPrompt, promptAgain, readPlan } from "../../ai/plan.ts";
import { statIfReadable } from "../../os/files.ts";
import { dieOnSignals } from "../../os/signals.ts";
import { count, cut, printable, someOf } from "../../os/text.ts";
import { EXIT, UserError, usageError } from "../../os/user-error.ts";
import { decodeUserText, readStdin, readUserText } from "../../os/user-text.ts";
import { type Project, stemOf } from "../../project/layout.ts";
import { textField } from "../../project/messages/front-matter.ts";
import { composeMessage, formatMessage, titleOf } from "../../project/messages/message.ts";
import { addMigrations, nameMigrations } from "../../project/migrations/add.ts";
import { readLedger } from "../../project/migrations/ledger.ts";
import { listMigrations, matchMigrations, migrationBody } from "../../project/migrations/migrations.ts";
import { readRoutineHeader } from "../../project/routines/header.ts";
import { defaultRoutine, findRoutine, requireRoutine } from "../../project/routines/routines.ts";
import { projectToWorkIn } from "../find-project.ts";
import type { Invocation } from "../table.ts";
import { canAsk, cell, color, columns, isTerminal, printWarnings } from "../terminal.ts";
import { askAi, readRequest } from "./ai.ts";

export async function run(invocation: Invocation): Promise<number> {
  const project = projectToWorkIn();
  const text = await readIdea(invocation.args);
  const request = readRequest({ ...invocation, has: (flag) => flag === "read-only" });
  const { config } = request;
  const typed = invocation.value("routine");
  // Naming the routine spares each migration a call of the router.
  const routine =
    typed === undefined ? findRoutine(project, config, defaultRoutine(config)) : requireRoutine(project, config, typed);
  const prompt = planPrompt(text, {
    migrations: describeMigrations(project),
    check: routine?.entry?.check ?? config.check,
    routine: routine && readRoutineHeader(routine.path).description.join(" "),
    allow: config.ai.allow,
  });

  let answer = "";
  const ask = async (question: string, mayRepeat = true): Promise<PlanItem[]> => {
    console.error("%s", color.dim(`Planning with ${request.tool}, which reads the project and changes nothing.`));
    const code = await askAi({ ...request, cwd: project.root }, question, (result) => (answer = result.answer));
    dieOnSignals();
    if (code !== EXIT.ok) throw new UserError({ cause: "interrupted; nothing was written" }, code);
    const { items, faults } = readPlan(answer);
    if (faults.length === 0) return items;
    const cause = `the AI's answer is not a plan: ${someOf(faults, 3)}`;
    if (!mayRepeat)
      throw new UserError({ cause, next: `Nothing was written. It ends: ${cut(answer.slice(-300), 300)}` });
    printWarnings([{ cause: `${cause}; asking once more` }]);
    return ask(promptAgain(question, answer, "What is wrong with it", faults.join("\n")), false);
  };

  let items = await ask(prompt);
  const asks = !invocation.json && !invocation.has("ready") && canAsk();
  for (const wishes: string[] = []; asks; ) {
    const wish = await askToAccept(project, items);
    if (wish === "accept") break;
    if (wish === "drop") {
      console.log("Nothing was written.");
      return EXIT.ok;
    }
    wishes.push(wish.change);
    items = await ask(
      promptAgain(prompt, answer, "What the person wants changed, the latest last", wishes.join("\n\n")),
    );
  }
  write(project, items, routine?.active ? routine.name : undefined, !asks && !invocation.has("ready"), invocation);
  return EXIT.ok;
}

const HOW_TO_PLAN = 'Give a file or some text, as in `decree plan "Add a CSV export"`, or give it on stdin.';

async function readIdea(args: string[]): Promise<string> {
  const [words, what] = [args.join(" "), "the request"];
  let text = words;
  if (words === "" || words === "-") {
    if (isTerminal(0)) throw usageError("there is nothing to plan", HOW_TO_PLAN);
    text = decodeUserText(await readStdin(what), what);
  } else if (args.every((word) => statIfReadable(word)?.isFile())) {
    text = args.map((path) => readUserText(path, path)).join("\n\n");
  } else if (/^\/dev\/(fd\/\d+|stdin)$/.test(words)) {
    text = decodeUserText(Buffer.from(await Bun.file(words).bytes()), what);
  } else if (/^[^\s:]*(\/\S*|\.(md|markdown|txt|rst|org))$/i.test(words)) {
    throw new UserError({ file: words, cause: "there is no such file", next: HOW_TO_PLAN });
  }
  if (text.trim() === "") throw usageError("there is nothing to plan", HOW_TO_PLAN);
  return text.replaceAll("\r\n", "\n");
}

const MOST_LISTED = 200;

function describeMigrations(project: Project): string {
  const ledger = readLedger(project);
  const line = (name: string): string =>
    `- ${name} (${ledger.has(name) ? "processed" : "pending"}): ${cut(titleOf(migrationBody(project, name)), 200)}`;
  return listMigrations(project, ledger).all.slice(-MOST_LISTED).map(line).join("\n") || "None yet.";
}

const bodyOf = ({ title, body }: PlanItem): string =>
  titleOf(body) === title && /^# /.test(body) ? `${body}\n` : `# ${title}\n\n${body}\n`;

/** A migration's number, or where that would not tell it from another, its name. */
function shortName(name: string, names: string[]): string {
  const number = /^\d{1,15}/.exec(name)?.[0];
  return number && matchMigrations(names, number).length === 1 ? number : stemOf(name);
}

async function askToAccept(project: Project, items: PlanItem[]): Promise<"accept" | "drop" | { change: string }> {
  const [{ answerTo, pick }, { text }] = await Promise.all([import("../ask.ts"), import("@clack/prompts")]);
  const titles = items.map(({ title }) => title);
  const { names } = nameMigrations(project, titles);
  const label = (at: number): string => shortName(names[at] ?? "", names);
  const rows = items.map(({ title, needs }, at) => [
    color.bold(label(at)),
    cell(title, Math.max(20, (process.stdout.columns || 80) - 26)),
    color.dim(needs.length > 0 ? `needs ${needs.map((each) => label(each - 1)).join(", ")}` : ""),
  ]);
  for (;;) {
    console.log("\n%s\n", columns(rows));
    const choice = await pick(`Write ${count(items.length, "migration")}?`, [
      { value: "accept", label: "Accept", hint: "ready for `decree process`" },
      { value: "revise", label: "Revise", hint: "tell the AI what to change" },
      { value: "drop", label: "Drop" },
      { value: "read", label: "Read them in full first" },
    ]);
    if (choice === "accept" || choice === "drop") return choice;
    if (choice === "read") console.log("\n%s", printable(items.map(bodyOf).join("\n")));
    const change = choice === "revise" && (await answerTo(text({ message: "What should change?" })))?.trim();
    if (change) return { change };
  }
}

/** The AI's words go only below a header that decree writes, and into a file's name only as a slug. */
function write(
  project: Project,
  items: PlanItem[],
  routine: string | undefined,
  draft: boolean,
  { print }: Invocation,
) {
  const { all, pending } = listMigrations(project, readLedger(project));
  const needsOf = ({ needs }: PlanItem, names: string[]): string[] => {
    // The plan was made on top of the migrations that still wait.
    const needed =
      needs.length > 0 ? needs.map((at) => names[at - 1] ?? "") : pending.filter((name) => name < (names[0] ?? ""));
    const known = [...all, ...names];
    return needed.map((name) => shortName(name, known));
  };
  const titles = items.map(({ title }) => title);
  const { files, warnings } = addMigrations(project, titles, (at, names) => {
    const item = items[at] as PlanItem;
    const message = composeMessage("", { routine, draft: draft ? "true" : undefined }, bodyOf(item));
    const words = needsOf(item, names).map((word) => (/^[\w.-]+$/.test(word) ? word : JSON.stringify(word)));
    message.fields.set("needs", { ...textField(""), yaml: `[${words.join(", ")}]` });
    return formatMessage(message);
  });
  printWarnings(warnings);
  const names = files.map(({ name }) => name);
  const written = items.map((item, at) => ({ ...files[at], title: item.title, needs: needsOf(item, names), draft }));
  print(written, files.map(({ path }) => printable(relative(process.cwd(), path))).join("\n"));
  const next = draft ? "They are drafts: read each, and delete its `draft: true` line. Then run" : "Next, run";
  console.error("%s", `Wrote ${count(files.length, "migration")}. ${next} \`decree process\`.`);
}
