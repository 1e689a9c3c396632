import { statOf } from "../os/files.ts";
import { STILL_MS } from "../os/watch.ts";
import { agentOf, chainOfFile, isOwnFile, listInbox, PARENT } from "../project/inbox.ts";
import { whyUnopenable } from "../project/layout.ts";
import { fieldText } from "../project/message.ts";
import { readInboxJob } from "../runner/inbox-job.ts";
import type { Job } from "../runner/job.ts";
import type { Runner } from "../runner/runner.ts";

interface InboxReader {
  /** The next job. The folder is listed again only when the last listing is used up, so a long queue costs no more. */
  next(runner: Runner): Job | undefined;
  /** Whether `next` would give a job now. It needs no lock. */
  hasWork(runner: Runner): boolean;
  /** After `next` or `hasWork` found nothing: when a dropped file will have been still for long enough. */
  readyAt(): number | undefined;
}

interface InboxOptions {
  /** Returns the job to run, or undefined to leave the file where it is. Agents' runs are always left. */
  take(job: Job, runner: Runner): Job | undefined;
  /** Other files are not even read. */
  only?(name: string): boolean;
  /** Lets files that are known to be whole pass one that is still settling. */
  overtake?: boolean;
}

export function inboxReader({ take, only, overtake }: InboxOptions): InboxReader {
  /** The last listing, with the next name at the end. */
  let names: string[] = [];
  let chains = new Map<string | undefined, string[]>();
  let listedInTurn = -1;
  let readyAt: number | undefined;
  const settling = new Map<string, { state: string; since: number; restless: boolean }>();

  /** False while a file is settling. One that keeps changing holds up no other. */
  const isStill = (name: string, { project, clock }: Runner): boolean => {
    const stat = statOf(`${project.inbox}/${name}`);
    const [now, before] = [clock.now(), settling.get(name)];
    const state = `${stat?.size} ${stat?.mtimeMs}`;
    const since = before?.state === state ? before.since : Math.min(stat?.mtimeMs ?? 0, now);
    settling.delete(name);
    if (now - since >= STILL_MS || now < since) return true;
    settling.set(name, { state, since, restless: before !== undefined && (before.restless || before.state !== state) });
    readyAt = Math.min(readyAt ?? Number.POSITIVE_INFINITY, since + STILL_MS);
    return false;
  };

  const search = (runner: Runner): Job | undefined => {
    let queueing = false; // behind an earlier file that is settling
    for (let name = names.pop(); name !== undefined; name = names.pop()) {
      if (only && !only(name)) continue;
      const unopenable = whyUnopenable(runner.project, `${runner.project.inbox}/${name}`);
      if (unopenable) {
        runner.warnOnce(unopenable);
        continue;
      }
      const whole = isOwnFile(name);
      if (queueing && !(whole && overtake)) continue;
      if (!whole && !isStill(name, runner)) {
        queueing = !settling.get(name)?.restless;
        continue;
      }
      if (statOf(`${runner.project.inbox}/${name}`)?.isDirectory()) continue;
      const job = readInboxJob(runner.project, name);
      const taken = job && !agentOf(job.message) ? take(job, runner) : undefined;
      if (!taken) continue;
      if (queueing) names = [];
      if (!taken.message.fields.has(PARENT)) return taken;
      return { ...taken, otherSteps: chains.get(fieldText(taken.message, "chain"))?.filter((step) => step !== name) };
    }
    return undefined;
  };

  const relist = (runner: Runner): Job | undefined => {
    const listed = listInbox(runner.project);
    chains = Map.groupBy(listed, chainOfFile);
    names = listed.reverse();
    listedInTurn = runner.turns.count;
    readyAt = undefined;
    for (const name of settling.keys()) if (!names.includes(name)) settling.delete(name);
    return search(runner);
  };

  return {
    // After another runner's turn, a chain that it left unfinished must come first.
    next: (runner) => (listedInTurn === runner.turns.count ? search(runner) : undefined) ?? relist(runner),
    hasWork(runner) {
      const found = relist(runner) !== undefined;
      names = [];
      return found;
    },
    readyAt: () => readyAt,
  };
}
