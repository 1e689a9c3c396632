/** Where something is wrong, why, and what to do next. Text and JSON output are both made from these fields. */
export interface Problem {
  file?: string;
  line?: number;
  cause: string;
  next?: string;
}

export const EXIT = { ok: 0, failed: 1, usage: 2, notReady: 3, stoppedEarly: 4, interrupted: 130 } as const;

/** A failure that the user can fix. It is shown without a stack trace. */
export class UserError extends Error {
  constructor(
    readonly problem: Problem,
    readonly exitCode: number = EXIT.failed,
  ) {
    super(describeProblem(problem));
  }
}

export function usageError(cause: string, next?: string): UserError {
  return new UserError({ cause, next }, EXIT.usage);
}

export function describeProblem({ file, line, cause, next }: Problem): string {
  const place = file === undefined ? "" : `${file}${line === undefined ? "" : `:${line}`}: `;
  return `${place}${cause}${next === undefined ? "" : `\n  ${next}`}`;
}

/** Where and why, without the next step. */
export function describeCause(problem: Problem): string {
  return describeProblem({ ...problem, next: undefined });
}

export function describeOnOneLine(problem: Problem): string {
  return describeProblem(problem).replace("\n  ", ". ");
}

const FREE_SPACE = "Free some space, then run the command again.";
const CHECK_ACCESS = "Check its owner and permissions, then run the command again.";
const SYSTEM_FAULTS: Record<string, [cause: string, next: string]> = {
  ENOSPC: ["the disk is full", FREE_SPACE],
  EDQUOT: ["the disk quota is used up", FREE_SPACE],
  EFBIG: ["the file would pass this system's size limit", "Raise `ulimit -f`, or lower max_log_size."],
  EROFS: ["the file system is read-only", "Move the project to a writable one, or remount it."],
  EACCES: ["permission denied", CHECK_ACCESS],
  EPERM: ["permission denied", CHECK_ACCESS],
  EISDIR: ["this is a folder, but a file is needed", "Move the folder out of the way."],
  ENOTDIR: ["part of this path is a file, but a folder is needed", "Move the file out of the way."],
  EEXIST: ["a file is in the way", "Move it out of the way."],
  ENOENT: ["no such file or folder", "If it was moved or deleted meanwhile, run the command again."],
  ELOOP: ["this link leads back to itself", "Remove the link."],
  ENAMETOOLONG: ["the name is too long", "Choose a shorter one."],
  EMFILE: ["too many files are open", "Raise `ulimit -n`."],
};

export function errorCode(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

/** The user's view of an error, or undefined if it is a bug of ours. */
export function problemOf(error: unknown): Problem | undefined {
  if (error instanceof UserError) return error.problem;
  const { code = "", syscall, path, message } = (error ?? {}) as NodeJS.ErrnoException;
  const fault = SYSTEM_FAULTS[code];
  if (fault) return { file: path, cause: fault[0], next: fault[1] };
  // A failing disk, a stale network folder: rarer, but no more a bug of ours than a full one.
  return syscall === undefined ? undefined : { cause: message };
}

export type ValueOrProblem<T> = { value: T; problem?: undefined } | { value?: undefined; problem: Problem };

/** Runs `read`, handing back a problem of the user's as a value. Our own bugs still throw. */
export function orProblem<T>(read: () => T): ValueOrProblem<T> {
  try {
    return { value: read() };
  } catch (error) {
    return { problem: problemOrThrow(error) };
  }
}

/** The problem in a caught error. A bug of ours is thrown again. */
export function problemOrThrow(error: unknown): Problem {
  const problem = problemOf(error);
  if (!problem) throw error;
  return problem;
}
