import { otherBranch } from "../ai/wait.ts";
import { statOf } from "../os/files.ts";
import { STILL_MS } from "../os/watch.ts";
import { whyUnopenable } from "../project/layout.ts";
import { chainOfFile, isOwnFile, listInbox } from "../project/queue/inbox.ts";
import type { Job } from "../runner/job.ts";
import type { Runner } from "../runner/runner.ts";
import { listJournalIds, listUnfinished, type UnfinishedRun } from "../runs/journal.ts";
import { type QueuedFile, readQueued } from "../runs/queue.ts";
import { staysPaused } from "../runs/state.ts";

interface InboxOptions {
  /** Returns the job to run, or undefined to leave the file where it is. Agents' runs are always left. */
  take(file: QueuedFile): Job | undefined;
  /** Other files are not even read. */
  only?(name: string): boolean;
  /** Lets files that are known to be whole pass one that is still changing. */
  overtake?: boolean;
}

export function inboxReader(runner: Runner, { take, only, overtake }: InboxOptions) {
  const { project, clock } = runner;
  /** The last listing, with the next name at the end. */
  let names: string[] = [];
  let chains = new Map<string | undefined, string[]>();
  /** Chains that another runner is working on in a worktree, or that are paused and not yet due for another look. */
  let unavailable = new Set<string | undefined>();
  let listedAtLock = -1;
  let readyAt: number | undefined;
  const changing = new Map<string, { state: string; since: number; restless: boolean }>();

  /** False while a file is changing. One that keeps changing holds up no other. */
  const isStill = (name: string): boolean => {
    const stat = statOf(`${project.inbox}/${name}`);
    const [now, before] = [clock.now(), changing.get(name)];
    const state = `${stat?.size} ${stat?.mtimeMs}`;
    const since = before?.state === state ? before.since : Math.min(stat?.mtimeMs ?? 0, now);
    changing.delete(name);
    if (now - since >= STILL_MS || now < since) return true;
    changing.set(name, { state, since, restless: before !== undefined && (before.restless || before.state !== state) });
    readyAt = Math.min(readyAt ?? Number.POSITIVE_INFINITY, since + STILL_MS);
    return false;
  };

  const search = (): Job | undefined => {
    let queueing = false; // behind an earlier file that may still be being written
    for (let name = names.pop(); name !== undefined; name = names.pop()) {
      if (only && !only(name)) continue;
      const unopenable = whyUnopenable(project, `${project.inbox}/${name}`);
      if (unopenable) {
        runner.warnOnce(unopenable);
        continue;
      }
      const whole = isOwnFile(name);
      if (queueing && !(whole && overtake)) continue;
      if (!whole && !isStill(name)) {
        queueing = !changing.get(name)?.restless;
        continue;
      }
      if (statOf(`${project.inbox}/${name}`)?.isDirectory()) continue;
      const file = readQueued(project, project.inbox, name);
      if (!file || file.origin.kind === "task" || unavailable.has(file.chain)) continue;
      const elsewhere = otherBranch(project.root, file.branch, file.chain);
      if (elsewhere && runner.looping) runner.warnOnce(elsewhere);
      const taken = elsewhere ? undefined : take(file);
      if (!taken) continue;
      if (queueing) names = [];
      const others = file.origin.kind === "follow-up" ? chains.get(file.chain)?.filter((step) => step !== name) : [];
      return { ...taken, waiting: others?.flatMap((step) => readQueued(project, project.inbox, step) ?? []) };
    }
    return undefined;
  };

  const relist = (): Job | undefined => {
    const listed = listInbox(project, listJournalIds);
    chains = Map.groupBy(listed, chainOfFile);
    names = listed.reverse();
    const isResting = (run: UnfinishedRun): boolean => !!runner.looping && staysPaused(run, clock.now());
    const unfinished = names.length > 0 ? listUnfinished(project) : [];
    unavailable = new Set(unfinished.filter((run) => run.live || isResting(run)).map(({ chain }) => chain));
    listedAtLock = runner.lock.times;
    readyAt = undefined;
    for (const name of changing.keys()) if (!names.includes(name)) changing.delete(name);
    return search();
  };

  return {
    /**
     * The next job. The folder is listed again only when the last listing is used up, so a long queue costs no more,
     * or when another runner has had the checkout, since a chain that it left unfinished must come first.
     */
    next: () => (listedAtLock === runner.lock.times ? search() : undefined) ?? relist(),
    /** Whether `next` would give a job now. It needs no lock. */
    hasWork() {
      const found = relist() !== undefined;
      names = [];
      return found;
    },
    /** After `next` or `hasWork` found nothing: when a dropped file will have been still for long enough. */
    readyAt: () => readyAt,
  };
}
