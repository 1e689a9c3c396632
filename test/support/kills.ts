import * as fs from "node:fs";
import { isRunning, waitFor } from "./project.ts";

function signal(pid, name) {
  try {
    process.kill(pid, name);
  } catch {
    // It has ended by itself.
  }
}

function childrenOf(pid) {
  try {
    const lists = fs.readdirSync(`/proc/${pid}/task`).map((task) => `/proc/${pid}/task/${task}/children`);
    return lists.flatMap((list) => fs.readFileSync(list, "utf8").split(" ").filter(Boolean).map(Number));
  } catch {
    return [];
  }
}

/** Kills a process that the test started, and all below it, as a power cut would. Resolves to how many there were. */
export async function killWithChildren(pid) {
  const freeze = (each) => {
    signal(each, "SIGSTOP");
    return [each, ...childrenOf(each).flatMap(freeze)];
  };
  const all = freeze(pid);
  for (const each of all) signal(each, "SIGKILL");
  await waitFor(() => !all.slice(1).some(isRunning));
  return all.length;
}
