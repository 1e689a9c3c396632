import * as fs from "node:fs";
import { projectAt } from "../../src/project/layout.ts";
import { joinJournal, journalFile, takeJournal } from "../../src/runs/journal.ts";
import { openCheckout, ownOutputs } from "../../src/workspace/checkout.ts";

/** The project in `dir` with its private state outside the working tree. */
export const layoutOf = (dir) => ({ ...projectAt(dir), state: `${dir}.state` });

/** Opens a run's checkout on a real journal, and drives it as the runner does. Each attempt returns what was said. */
export function checkoutFor(project, { id = "run-0", attempts = 1, hooks = ["baseline"] } = {}) {
  const layout = layoutOf(project.dir);
  const path = journalFile(layout, id);
  const journal = joinJournal(path) ?? takeJournal(layout, id);
  const taken = {
    type: "taken",
    pid: process.pid,
    command: "process",
    inboxName: "a.md",
    message: "",
    outputs: ownOutputs(),
  };
  const opened = { type: "opened", id, chain: id, seq: 0, origin: { kind: "message" }, earlierLogs: 0 };
  if (fs.statSync(path).size > 0) journal.append(taken);
  else journal.append(opened, taken, ...hooks.map((wants) => ({ type: "git_hook", wants })));
  const heard = [];
  journal.listener = ({ type, text, flag }) => ["note", "flag"].includes(type) && heard.push(text ?? flag.text);
  const said = () => heard.splice(0).join("\n");
  const workspace = openCheckout(layout, journal);
  const attempt = async (work, number, fails) => {
    if (number > 1 && number === attempts) await workspace.reset(`decree-failed: ${id} attempt ${number - 1}`);
    await workspace.startWork();
    await (typeof work === "string" ? project.must(work) : work());
    await workspace.stopWork(`attempt-${number}`);
    if (fails && number === attempts) await workspace.reset(`decree-exhausted: ${id}`);
    return said();
  };
  return {
    ...workspace,
    journal,
    said,
    passes: (work, number = 1) => attempt(work, number, false),
    fails: (work, number = 1) => attempt(work, number, true),
    /** Runs a command as a person would during a usage-limit wait. */
    async meanwhile(command) {
      await workspace.stopWork();
      project.must(command);
      await workspace.startWork();
    },
    changes: () => journal.state.snapshots?.changes,
    flags: () => journal.state.flags.map(({ kind }) => kind),
    diff: () => project.read(`.decree/runs/${id}/changes.diff`),
  };
}

/** The argv of another process that opens the checkout as `run` and then runs `code`. */
export function checkoutProcess(project, id, code) {
  const open = `const run = checkoutFor({ dir: ${JSON.stringify(project.dir)} }, { id: ${JSON.stringify(id)} });`;
  return [process.execPath, "-e", `import { checkoutFor } from ${JSON.stringify(import.meta.path)}; ${open} ${code}`];
}
