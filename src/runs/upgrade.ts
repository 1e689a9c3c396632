// 1.0 kept its private state in `.decree/state/`, and an unfinished run's in several files of the run's folder.

import { cpSync, existsSync, rmSync } from "node:fs";
import { listNames, parseJson, readJson, readText, removeFile } from "../os/files.ts";
import { isLocked } from "../os/lock.ts";
import { isAlive, type ProcessTree } from "../os/process-tree.ts";
import { UserError } from "../os/user-error.ts";
import { listMarkdown, type Project, stemOf, withQueueLock } from "../project/layout.ts";
import { fieldText, formatMessage, messageIfReadable } from "../project/messages/message.ts";
import { backUp } from "../project/migrations/ledger.ts";
import { chainOf } from "../project/queue/inbox.ts";
import { readAiCalls } from "./calls.ts";
import type { Entry, Wait } from "./entries.ts";
import { readRunMessage, runFolder } from "./folders.ts";
import { journalFile, takeJournal } from "./journal.ts";
import { originInHeader } from "./origin.ts";
import { type AttemptRecord, type RunRecord, saveRunRecord } from "./record.ts";

/** `state/running-<slot>.json`: what a runner was doing. One that has a run was killed in it. */
interface OldRunner {
  pid: number;
  command: string;
  branch?: string;
  child?: ProcessTree;
  run?: {
    id: string;
    inboxName: string;
    start: string;
    migrationSum?: string;
    attempt?: { number: number; log: string; start: string };
    spentThrough?: { number: number };
    record?: RunRecord;
  };
}

interface OldProgress {
  start: string;
  earlier_logs: number;
  earlier_calls: number;
  attempt_log: AttemptRecord[];
  migration_sum?: string;
}

const [PROGRESS, WAITING] = ["decree-progress.json", "waiting.json"];
const CARRIED_OVER = /^(cron\.json|cron-staged|day\.json|history|budget-.*\.json|agents)$/s;

/** Moves 1.0's state to where it now lives. Safe to repeat after a kill. Throws while a 1.0 is still running. */
export function upgradeState(project: Project): void {
  const old = `${project.dir}/state`;
  if (!existsSync(old)) return;
  withQueueLock(project, () => {
    const names = listNames(old);
    const runners = names.flatMap((name) => {
      const line = name.startsWith("running-") ? readText(`${old}/${name}`)?.split("\n")[0] : undefined;
      return (line && parseJson<OldRunner>(line)) || [];
    });
    const locks = ["daemon.lock", ...listNames(`${old}/agents`).map((name) => `agents/${name}`)];
    if (locks.some((name) => isLocked(`${old}/${name}`)) || (isLocked(project.dir) && runners.some(isThere))) {
      const pid = (readJson<OldRunner>(`${old}/daemon.json`) ?? runners.find(isThere))?.pid;
      const cause = `decree 1.0 is still running in this project${pid && isAlive(pid) ? ` (pid ${pid})` : ""}`;
      throw new UserError({ cause, next: "Stop it first: this version can neither see its work nor run beside it." });
    }
    for (const name of names.filter((each) => CARRIED_OVER.test(each))) {
      cpSync(`${old}/${name}`, `${project.state}/${name}`, { recursive: true, preserveTimestamps: true });
    }
    const killed = runners.filter(({ run }) => run);
    const ledger = killed.length > 0 ? readText(`${old}/ledger-copy`)?.match(/.+/g) : undefined;
    backUp(project, ledger?.map((name) => ({ name })) ?? []);
    const begun = listMarkdown(project.inbox)
      .map(stemOf)
      .filter((id) => existsSync(`${runFolder(project, id)}/${PROGRESS}`));
    for (const id of new Set([...killed.flatMap(({ run }) => run?.id ?? []), ...begun])) {
      const runner = killed.find(({ run }) => run?.id === id);
      if (!existsSync(journalFile(project, id))) writeJournal(project, id, runner);
      for (const name of [PROGRESS, WAITING]) removeFile(`${runFolder(project, id)}/${name}`);
    }
    rmSync(old, { recursive: true, force: true });
  });
}

const isThere = ({ pid }: OldRunner): boolean => isAlive(pid);

function writeJournal(project: Project, id: string, runner: OldRunner | undefined): void {
  const dir = runFolder(project, id);
  const { pid = 0, command = "process", run, child } = runner ?? {};
  const inboxName = run?.inboxName ?? `${id}.md`;
  const message = readRunMessage(project, id) ?? messageIfReadable(project, `${project.inbox}/${inboxName}`);
  if (!message) return;
  if (run?.record) saveRunRecord(dir, run.record, true);
  const progress = readJson<OldProgress>(`${dir}/${PROGRESS}`);
  const wait = readJson<Wait & { prompt_sum?: string; branch?: string }>(`${dir}/${WAITING}`);
  const at = Date.parse(progress?.start ?? run?.start ?? "");
  const attempts = progress?.attempt_log ?? [];
  const identity = { id, chain: fieldText(message, "chain") ?? chainOf(id), seq: Number(fieldText(message, "seq")) };
  const origin = originInHeader(message, progress?.migration_sum ?? run?.migrationSum);
  const calls = readAiCalls(dir).filter(({ number = 0 }) => number > (progress?.earlier_calls ?? 0));
  const charged = calls.filter(({ number = 0 }) => number <= (run?.spentThrough?.number ?? 0));
  const entries: Entry[] = [
    { at, type: "opened", ...identity, origin, earlierLogs: progress?.earlier_logs ?? 0, hasUnseenWork: true },
    {
      at,
      type: "taken",
      pid,
      command,
      budget: run?.spentThrough ? {} : undefined,
      inboxName,
      message: formatMessage(message),
    },
    { at, type: "bound", branch: wait?.branch ?? runner?.branch },
    ...attempts.flatMap(({ log, start, end, exit_code: exitCode, reason = "" }): Entry[] => [
      { at: Date.parse(start), type: "attempt_started", log },
      { at: Date.parse(end), type: "attempt_ended", failure: { stage: "routine", exitCode, reason } },
    ]),
    ...charged.map((call): Entry => ({ at, type: "call", call })),
    { at, type: "charged" },
    ...calls.map((call): Entry => ({ at, type: "call", call })),
  ];
  if (run?.attempt && run.attempt.number > attempts.length) {
    entries.push({ at: Date.parse(run.attempt.start), type: "attempt_started", log: run.attempt.log });
  }
  if (child) entries.push({ at, type: "child_started", child });
  if (wait) entries.push({ at, type: "wait_started", wait: { ...wait, promptSum: wait.prompt_sum } });
  if (!runner) entries.push({ at, type: "stopped" });
  using journal = takeJournal(project, id);
  journal.append(...entries);
}
