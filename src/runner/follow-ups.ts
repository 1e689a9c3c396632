import { existsSync, mkdirSync, readdirSync, readFileSync, utimesSync } from "node:fs";
import { otherBranch } from "../ai/wait.ts";
import { ifExists, moveInto, removeFile, sortByBytes, statOf, TICK_MS, writeAtomic } from "../os/files.ts";
import { askGit, currentBranch } from "../os/git.ts";
import { someOf } from "../os/text.ts";
import { describeCause, orProblem } from "../os/user-error.ts";
import { isMarkdown, isStray, listMarkdown, shown, whyUnopenable } from "../project/layout.ts";
import { checkExportable } from "../project/messages/field-variables.ts";
import { fieldText, formatMessage, readMessage, withFields } from "../project/messages/message.ts";
import { ALERT, BRANCH, chainNameOf, followUpName, LAND } from "../project/queue/inbox.ts";
import type { AiCall } from "../runs/calls.ts";
import { hasOpenSteps } from "../runs/chain.ts";
import type { HeldFile } from "../runs/entries.ts";
import { migrationOf, type Origin, originFields } from "../runs/origin.ts";
import { type QueuedFile, readQueued } from "../runs/queue.ts";
import type { RunRecord } from "../runs/record.ts";
import { isPastRoutine } from "../runs/state.ts";
import type { Job, Run } from "./job.ts";
import { inboxFile } from "./run.ts";
import { configOf } from "./step.ts";

/** The names in the outbox. Also makes the folder, which a routine expects to find. */
export function listOutbox({ runner, workspace: { dir, outbox } }: Run): string[] {
  if (runner.parallel) return [];
  const names = ifExists(() => readdirSync(outbox));
  if (!names && existsSync(dir)) mkdirSync(outbox, { recursive: true });
  return (names ?? []).filter((name) => {
    if (name === "dead" || isStray(name)) return false;
    const problem = whyUnopenable(runner.project, `${outbox}/${name}`);
    if (problem) runner.warnOnce(problem);
    return !problem;
  });
}

/** Any bytes survive the journal in this encoding. */
const outboxText = (run: Run, name: string): string | undefined =>
  statOf(`${run.workspace.outbox}/${name}`)?.isFile()
    ? readFileSync(`${run.workspace.outbox}/${name}`, "latin1")
    : undefined;

/**
 * Only a successful attempt's outbox counts, so the rest is set aside in the run's folder. But an AI session that is
 * resumed after `wait` remembers what it has written, and will not write it again: that is held in the journal. So is
 * all that a routine has written, if the run goes on from its review or its landing.
 */
export function setOutboxAside(run: Run, spared: string[] = [], wait = run.journal.state.wait): void {
  const { runner, journal, workspace } = run;
  const { heldFiles } = journal.state;
  const holdsAll = isPastRoutine(journal.state) && !journal.state.cancelled;
  if (heldFiles.length > 0 && !holdsAll && !(wait ?? run.waited)?.session) {
    returnHeldFollowUps(run);
    journal.append({ type: "follow_ups_held", files: [] });
  }
  const left = listOutbox(run).filter((name) => isMarkdown(name) && !spared.includes(name));
  const isOfSession = (name: string): boolean =>
    heldFiles.some((file) => file.name === name) ||
    (statOf(`${workspace.outbox}/${name}`)?.mtimeMs ?? 0) + TICK_MS >= (wait?.callStart ?? 0);
  const held = (holdsAll ? left : wait?.session ? left.filter(isOfSession) : []).flatMap((name): HeldFile[] => {
    const text = outboxText(run, name);
    return text === undefined ? [] : [{ name, text }];
  });
  if (held.length > 0) {
    const earlier = heldFiles.filter(({ name }) => !left.includes(name));
    journal.append({ type: "follow_ups_held", files: [...earlier, ...held] });
  }
  for (const { name } of held) removeFile(`${workspace.outbox}/${name}`);
  const unsent = left.filter((name) => !held.some((file) => file.name === name));
  if (unsent.length === 0) return;
  const aside = `${run.dir}/outbox-unsent`;
  for (const name of unsent) moveInto(`${workspace.outbox}/${name}`, aside, name);
  const text = `Set aside ${someOf(unsent)} in ${shown(runner.project, aside)}: no successful attempt wrote that.`;
  runner.emit({ type: "note", text });
}

/** A worktree's copy of the inbox is no queue, and is cleared with the worktree. What lies there must not be lost. */
export function keepMisplacedMessages({ dir, runner, journal, worktree }: Run): void {
  const inbox = worktree && `${worktree.dir}/.decree/inbox`;
  const isUntracked = (name: string): boolean => !askGit(`${inbox}`, "--literal-pathspecs", "ls-files", "--", name);
  const names = inbox ? listMarkdown(inbox).filter(isUntracked) : [];
  if (names.length === 0) return;
  const kept = `${dir}/inbox-unsent`;
  for (const name of names) moveInto(`${inbox}/${name}`, kept, name);
  const text = `No runner reads a worktree's .decree/inbox/, so ${someOf(names)} was not queued, and is now in ${shown(runner.project, kept)}. Have the routine use \`decree send\`.`;
  journal.append({ type: "flag", flag: { kind: "decree_files", text } });
}

const HELD_TIME = new Date(0);

/** Puts held follow-ups back in the outbox, dated so that one which is written again can be told from them. */
export function returnHeldFollowUps({ journal, workspace }: Run): void {
  for (const { name, text } of journal.state.heldFiles) {
    const path = `${workspace.outbox}/${name}`;
    if (existsSync(path)) continue;
    writeAtomic(path, Buffer.from(text, "latin1"));
    utimesSync(path, HELD_TIME, HELD_TIME);
  }
}

/**
 * An AI that goes on after a break, or takes over from another, may write a follow-up again; each text then counts
 * once. A held follow-up also gives way to a session that could not be resumed after all.
 */
export function dropRepeatedFollowUps(run: Run, calls: AiCall[]): void {
  if (run.journal.state.heldFiles.length === 0 && !calls.some((call) => call.interrupted)) return;
  const isHeld = (name: string): boolean => statOf(`${run.workspace.outbox}/${name}`)?.mtimeMs === HELD_TIME.getTime();
  const names = sortByBytes(listOutbox(run).filter(isMarkdown));
  const { held = [], written = [] } = Object.groupBy(names, (name) => (isHeld(name) ? "held" : "written"));
  const beganAnew = calls.length > 0 && !calls.some((call) => call.resumed);
  const texts = new Set<string | undefined>();
  for (const name of [...written, ...held]) {
    const text = outboxText(run, name);
    if ((text !== undefined && texts.has(text)) || (beganAnew && held.includes(name)))
      removeFile(`${run.workspace.outbox}/${name}`);
    texts.add(text);
  }
  // A stop in the gates would otherwise bring the dropped ones back.
  const files = run.journal.state.heldFiles.filter(({ name }) => existsSync(`${run.workspace.outbox}/${name}`));
  run.journal.append({ type: "follow_ups_held", files });
}

/** A chain lands once, with its last step. A task cannot wait for that, since the board must show how it ended. */
export function endsChain(run: Run): boolean {
  const { runner, job, chain, seq } = run;
  if (job.origin.kind === "task") return true;
  return (
    !listOutbox(run).some(isMarkdown) && (seq === 0 || !hasOpenSteps(runner.project, chain, job.origin, inboxFile(run)))
  );
}

/** Decides, before the commit point, which outbox files go on and which are refused. */
export function planFollowUps(run: Run): Pick<RunRecord, "follow_ups" | "refused"> {
  const { project, warnOnce } = run.runner;
  const { max_depth, max_chain_messages } = configOf(run);
  const accepted: string[] = [];
  const refused: { file: string; reason: string }[] = [];
  const inChain = run.seq + 1 + (run.job.waiting?.length ?? 0);
  const whyRefused = (path: string): string | undefined => {
    const { problem } = orProblem(() => checkExportable(readMessage(project, path)));
    if (problem) return describeCause(problem);
    if (followUpOrigin(run).depth >= max_depth) return `MaxDepthExceeded: it would reach max_depth (${max_depth})`;
    if (inChain + accepted.length < max_chain_messages) return undefined;
    return `the chain already has ${max_chain_messages} messages (max_chain_messages)`;
  };
  for (const name of sortByBytes(listOutbox(run))) {
    const path = `${run.workspace.outbox}/${name}`;
    if (!isMarkdown(name)) {
      warnOnce({ file: shown(project, path), cause: "this is not a .md file, so it stays in the outbox" });
      continue;
    }
    const reason = whyRefused(path);
    if (reason) refused.push({ file: name, reason });
    else accepted.push(name);
  }
  return { follow_ups: accepted.length > 0 ? accepted : undefined, refused: refused.length > 0 ? refused : undefined };
}

/** Carries out the plan in a run's record. A file that has already gone was dealt with before a crash. */
export function queueFollowUps(run: Run, record: RunRecord, sync: boolean): QueuedFile[] {
  const { id, chain, runner, workspace } = run;
  const { project } = runner;
  for (const { file, reason } of record.refused ?? []) {
    const name = ifExists(() => moveInto(`${workspace.outbox}/${file}`, project.refused, file));
    if (name)
      runner.emit({ type: "follow_up_refused", id, file: shown(project, `${project.refused}/${name}`), reason });
  }
  return (record.follow_ups ?? []).flatMap((file, index) => {
    const written = ifExists(() => readMessage(project, `${workspace.outbox}/${file}`));
    if (!written) return [];
    const origin = followUpOrigin(run);
    // A routine may switch branch, and its chain goes with it, unless a ledger line belongs on the first.
    const branch = origin.migration || run.worktree ? run.journal.state.branch : currentBranch(project.root);
    const own = {
      id: undefined,
      seq: undefined,
      chain,
      [BRANCH]: branch,
      [ALERT]: fieldText(run.message, ALERT),
      [LAND]: undefined,
    };
    const message = withFields(written, { ...own, ...originFields(origin, written) });
    const name = followUpName(chain, run.seq, index);
    const path = `${project.inbox}/${name}`;
    writeAtomic(path, formatMessage(message), { sync });
    removeFile(`${workspace.outbox}/${file}`);
    return { name, path, chain, message, origin, branch };
  });
}

function followUpOrigin({ id, job: { origin } }: Run): Origin & { kind: "follow-up" } {
  const depth = (origin.kind === "follow-up" ? origin.depth : 0) + 1;
  return { kind: "follow-up", parent: id, depth, migration: migrationOf(origin) };
}

/** The first of the steps that is still in the inbox, unless their branch is no longer checked out. */
export function nextStep({ runner: { project }, seq }: Run, steps: QueuedFile[]): Job | undefined {
  for (const [index, { name }] of steps.entries()) {
    const file = readQueued(project, project.inbox, name);
    if (!file) continue;
    if (otherBranch(project.root, file.branch)) return undefined;
    return { ...jobOfFile(file), waiting: steps.slice(index + 1), firstFreeSeq: seq + 1 };
  }
  return undefined;
}

export function jobOfFile(file: QueuedFile): Job {
  return { file, message: file.message, origin: file.origin, name: chainNameOf(file.name) };
}
