import { existsSync, mkdirSync, readdirSync } from "node:fs";
import { ifExists, sortByBytes } from "../os/files.ts";
import { someOf } from "../os/text.ts";
import { describeCause, orProblem } from "../os/user-error.ts";
import { moveInto, removeFile, writeAtomic } from "../os/writes.ts";
import { checkExportable } from "../project/field-variables.ts";
import { ALERT, DEPTH, followUpName, ORIGIN, PARENT } from "../project/inbox.ts";
import { isMarkdown, isStray, shown, whyUnopenable } from "../project/layout.ts";
import { fieldText, formatMessage, type Message, readMessage, withFields } from "../project/message.ts";
import type { RunRecord } from "../project/run-record.ts";
import type { FollowUp, Run } from "./job.ts";
import type { Runner } from "./runner.ts";

/** Only a successful attempt's outbox counts, so whatever else is there is set aside in the run's folder. */
export function clearOutbox(runner: Runner, run: Pick<Run, "dir">, spared: string[] = []): void {
  const { project } = runner;
  if (runner.parallel) return;
  const left = listOutbox(runner).filter((name) => isMarkdown(name) && !spared.includes(name));
  if (left.length === 0) return;
  const aside = `${run.dir}/outbox-unsent`;
  for (const name of left) moveInto(`${project.outbox}/${name}`, aside, name);
  runner.emit({
    type: "note",
    text: `Set aside ${someOf(left)} in ${shown(project, aside)}: no successful attempt wrote that.`,
  });
}

/** Decides, before the commit point, which outbox files go on and which are refused. */
export function planFollowUps(runner: Runner, run: Run): Pick<RunRecord, "follow_ups" | "refused"> {
  const { project, config } = runner;
  const names = runner.parallel ? [] : listOutbox(runner);
  const accepted: string[] = [];
  const refused: { file: string; reason: string }[] = [];
  const inChain = run.seq + 1 + (run.job.step?.waiting.length ?? 0);
  const objectionTo = (path: string): string | undefined => {
    const { problem } = orProblem(() => checkExportable(readMessage(project, path)));
    if (problem) return describeCause(problem);
    if (depthOf(run.message) + 1 >= config.max_depth) {
      return `MaxDepthExceeded: it would reach max_depth (${config.max_depth})`;
    }
    if (inChain + accepted.length < config.max_chain_messages) return undefined;
    return `the chain already has ${config.max_chain_messages} messages (max_chain_messages)`;
  };
  for (const name of sortByBytes(names)) {
    const path = `${project.outbox}/${name}`;
    if (!isMarkdown(name)) {
      runner.warnOnce({ file: shown(project, path), cause: "this is not a .md file, so it stays in the outbox" });
      continue;
    }
    const reason = objectionTo(path);
    if (reason) refused.push({ file: name, reason });
    else accepted.push(name);
  }
  return { follow_ups: accepted.length > 0 ? accepted : undefined, refused: refused.length > 0 ? refused : undefined };
}

/** Carries out the plan in a committed record. A file that has already gone was dealt with before a crash. */
export function takeFollowUps(runner: Runner, record: RunRecord, parent: Message, sync: boolean): FollowUp[] {
  const { project } = runner;
  const id = record.message_id;
  for (const { file, reason } of record.refused ?? []) {
    const name = ifExists(() => moveInto(`${project.outbox}/${file}`, project.refused, file));
    if (name) {
      runner.emit({ type: "follow_up_refused", id, file: shown(project, `${project.refused}/${name}`), reason });
    }
  }
  return (record.follow_ups ?? []).flatMap((file, index) => {
    const path = `${project.outbox}/${file}`;
    if (!existsSync(path)) return [];
    const chain = fieldText(parent, "chain") ?? id;
    const message = withFields(readMessage(project, path), {
      id: undefined,
      seq: undefined,
      migration: undefined,
      chain,
      trigger: "chain",
      [PARENT]: id,
      [DEPTH]: String(depthOf(parent) + 1),
      [ORIGIN]: record.migration ?? fieldText(parent, ORIGIN),
      [ALERT]: fieldText(parent, ALERT),
    });
    const inboxName = followUpName(chain, Number(fieldText(parent, "seq")), index);
    writeAtomic(`${project.inbox}/${inboxName}`, formatMessage(message), { sync });
    removeFile(path);
    return { inboxName, message };
  });
}

function depthOf(message: Message): number {
  return Number(fieldText(message, DEPTH)) || 0;
}

/** Also makes the folder, which a routine expects to find. */
export function listOutbox({ project, warnOnce }: Runner): string[] {
  const { outbox } = project;
  const names = ifExists(() => readdirSync(outbox));
  if (!names) mkdirSync(outbox, { recursive: true });
  return (names ?? []).filter((name) => {
    if (name === "dead" || isStray(name)) return false;
    const problem = whyUnopenable(project, `${outbox}/${name}`);
    if (problem) warnOnce(problem);
    return !problem;
  });
}
