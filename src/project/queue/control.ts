// How commands reach a project's runners: each request is a file in a folder that every runner watches.
import { existsSync, writeFileSync } from "node:fs";
import { listNames, readText, removeFile, writeAtomic } from "../../os/files.ts";
import { isLocked, lockIfFree } from "../../os/lock.ts";
import { makeStateFolder, type Project, withQueueLock } from "../layout.ts";

export const controlFolder = ({ state }: Project): string => `${state}/control`;

export const isPaused = (project: Project): boolean => existsSync(`${controlFolder(project)}/paused`);

/** Runners choose a job under the same lock, so none starts once this has returned. */
export function setPaused(project: Project, paused: boolean): void {
  const path = `${controlFolder(project)}/paused`;
  withQueueLock(project, () => (paused ? writeAtomic(path, "") : removeFile(path)));
}

/** Has every runner look at the journals of its runs. */
export const wakeRunners = (project: Project): void => writeAtomic(`${controlFolder(project)}/wake`, "");

export interface LiveRunner {
  pid: number;
  command: string;
}

const ownName = `${process.pid}-${Date.now()}`;

/**
 * Lists this process among the runners until the result is disposed of. Its lock decides, so a killed one is not
 * listed.
 */
export function registerRunner(project: Project, command: string): Disposable {
  const path = `${controlFolder(project)}/${ownName}`;
  makeStateFolder(project);
  const lock = withQueueLock(project, () => {
    const taken = lockIfFree(`${path}.lock`);
    writeFileSync(`${path}.lock`, command);
    return taken;
  });
  return {
    [Symbol.dispose]() {
      forgetRunner(path);
      lock?.[Symbol.dispose]();
    },
  };
}

function forgetRunner(path: string): void {
  for (const suffix of [".stop", ".lock"]) removeFile(path + suffix);
}

export const isAskedToStop = (project: Project): boolean => existsSync(`${controlFolder(project)}/${ownName}.stop`);

/** The project's runners, or with `only` those of that command. With `stop`, each is asked to end after its run. */
export function findRunners(project: Project, { stop, only }: { stop?: boolean; only?: string } = {}): LiveRunner[] {
  return withQueueLock(project, () =>
    listNames(controlFolder(project)).flatMap((file) => {
      const name = /^(\d+-\d+)\.lock$/.exec(file)?.[1];
      const path = `${controlFolder(project)}/${name}`;
      if (name && !isLocked(`${path}.lock`)) forgetRunner(path);
      const command = name && readText(`${path}.lock`);
      if (!name || !command || (only ?? command) !== command) return [];
      if (stop) writeAtomic(`${path}.stop`, "");
      return { pid: Number.parseInt(name, 10), command };
    }),
  );
}
