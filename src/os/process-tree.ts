import { readFileSync } from "node:fs";
import { uptime } from "node:os";
import { listNames } from "./files.ts";
import { SECOND } from "./time.ts";
import { errorCode, orProblem } from "./user-error.ts";

/** Every child's environment lists its own mark and its ancestors', which finds it even after it leaves its group. */
export const LINEAGE = "DECREE_LINEAGE";
const GRACE_MS = 3 * SECOND;

/** Enough to find a child's processes again, even from another process after a crash. */
export interface ProcessTree {
  mark: string;
  /** The leader of its process group, and when that started: ids are reused. */
  pid?: number;
  startedAt?: number;
  /** Descendants that `noteDescendants` has seen. */
  seen?: { pid: number; startedAt: number }[];
}

interface ProcessRow {
  pid: number;
  parent: number;
  group: number;
  startedAt: number;
  environment(): string;
}

/** Sends TERM to the group and to descendants that left it, then KILL. Returns whether any was alive. */
export async function endProcessTree(tree: ProcessTree, leaderIsOurChild = false): Promise<boolean> {
  const groups = new Set<number>(leaderIsOurChild && tree.pid ? [tree.pid] : []);
  const known = new Set<number>();
  let alive = findMembers(tree, groups, known, leaderIsOurChild);
  if (alive.length === 0) return false;
  // A stopped process acts on TERM only once it is continued.
  for (const signal of ["SIGTERM", "SIGCONT"] as const) for (const pid of alive) signalProcess(pid, signal);
  const start = performance.now();
  while (alive.length > 0 && performance.now() - start < 2 * GRACE_MS) {
    if (performance.now() - start > GRACE_MS) for (const pid of alive) signalProcess(pid, "SIGKILL");
    await Bun.sleep(performance.now() - start < 100 ? 5 : 50);
    alive = findMembers(tree, groups, known, leaderIsOurChild);
  }
  return true;
}

/**
 * macOS hides the environment of its own programs, such as bash and sleep, and with it their mark. There the
 * descendants are noted now and then, while their parents still show whose they are.
 */
export function noteDescendants(tree: ProcessTree): void {
  const rows = listProcesses(tree);
  const members = findMembers(tree, new Set(), new Set(), true, rows);
  tree.seen = rows.filter(({ pid }) => members.includes(pid)).map(({ pid, startedAt }) => ({ pid, startedAt }));
}

const listProcesses = (tree: ProcessTree): ProcessRow[] =>
  process.platform === "linux" ? readProcFolder(tree) : readPs();

export function isAlive(pid: number): boolean {
  return signalProcess(pid, 0) !== "ESRCH";
}

function signalProcess(pid: number, signal: NodeJS.Signals | 0): string | undefined {
  try {
    process.kill(pid, signal);
    return undefined;
  } catch (error) {
    return errorCode(error);
  }
}

/** Adds what it finds to `groups` and `known`, so that a descendant is remembered after its parent has gone. */
function findMembers(
  tree: ProcessTree,
  groups: Set<number>,
  known: Set<number>,
  isOurs: boolean,
  all = listProcesses(tree),
): number[] {
  const ownGroup = all.find((row) => row.pid === process.pid)?.group;
  const rows = all.filter((row) => row.group !== ownGroup);
  const isKnown = (row: ProcessRow): boolean =>
    [tree, ...(tree.seen ?? [])].some(
      ({ pid, startedAt = 0 }) => row.pid === pid && Math.abs(row.startedAt - startedAt) < 2 * SECOND,
    );
  // Reading an environment is slow, and a process that is older than this one cannot descend from its child.
  const born = isOurs ? (all.find((row) => row.pid === process.pid)?.startedAt ?? 0) : 0;
  const isMarked = (row: ProcessRow): boolean => row.startedAt >= born && row.environment().includes(`${tree.mark};`);
  for (const row of rows) if (isKnown(row) || isMarked(row)) known.add(row.pid);
  for (let before = -1; before !== known.size + groups.size; ) {
    before = known.size + groups.size;
    for (const row of rows) {
      if (!known.has(row.pid) && !known.has(row.parent) && !groups.has(row.group)) continue;
      known.add(row.pid);
      groups.add(row.group);
    }
  }
  return rows.filter((row) => known.has(row.pid)).map((row) => row.pid);
}

function readProcFolder({ pid: leader = 0, startedAt: since = 0 }: ProcessTree): ProcessRow[] {
  const bootedAt = Date.now() - uptime() * SECOND;
  // Ids count up, and cannot come full circle in a second, so a quick child's descendants have the latest ones.
  const latest = Math.abs(Date.now() - since) < SECOND ? Number(readProcFile("", "loadavg").split(" ")[4]) : 0;
  const matters = (pid: number): boolean => pid >= (latest >= leader ? leader : 0) || pid === process.pid;
  return listNames("/proc").flatMap((pid) => {
    const stat = matters(Number(pid)) ? readProcFile(pid, "stat") : "";
    // The name in brackets may hold spaces, so fields count from the last bracket.
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    if (stat === "" || fields[0] === "Z") return [];
    const [parent, group, startedAt] = [Number(fields[1]), Number(fields[2]), bootedAt + Number(fields[19]) * 10];
    return { pid: Number(pid), parent, group, startedAt, environment: () => readProcFile(pid, "environ") };
  });
}

/** Empty for a process that has just ended, or that belongs to another user. */
function readProcFile(pid: string, name: string): string {
  return orProblem(() => readFileSync(`/proc/${pid}/${name}`, "latin1")).value ?? "";
}

function readPs(): ProcessRow[] {
  const argv = ["/bin/ps", "-xEww", "-o", "pid=,ppid=,pgid=,stat=,lstart=,command="];
  const lines = Bun.spawnSync(argv, { env: { TZ: "UTC" } }).stdout.toString();
  return [...lines.matchAll(/^ *(\d+) +(\d+) +(\d+) +[^Z\s]\S* +(.{24})(.*)$/gm)].map((row) => ({
    pid: Number(row[1]),
    parent: Number(row[2]),
    group: Number(row[3]),
    startedAt: Date.parse(`${row[4]} UTC`),
    environment: () => row[5] ?? "",
  }));
}
