import { writeSync } from "node:fs";
import { constants } from "node:os";
import { isCancel, select } from "@clack/prompts";
import { EXIT, orProblem, UserError } from "../os/user-error.ts";

export function cancelled(): UserError {
  return new UserError({ cause: "cancelled; nothing was changed" }, EXIT.interrupted);
}

/** The answer to a question. Ctrl-C, Escape and the end of input all end the command. */
export async function answerTo<T>(question: Promise<T>): Promise<Exclude<T, symbol>> {
  const signals = ["SIGTERM", "SIGHUP", "SIGINT"] as const;
  // The question has hidden the cursor and put the terminal in raw mode, which would outlast this process.
  const leave = (signal: (typeof signals)[number]): never => {
    orProblem(() => process.stdin.setRawMode(false));
    orProblem(() => writeSync(1, "\x1b[?25h\n"));
    process.exit(128 + constants.signals[signal]);
  };
  for (const signal of signals) process.on(signal, leave);
  const answer = await question.finally(() => signals.map((signal) => process.off(signal, leave)));
  if (isCancel(answer)) throw cancelled();
  return answer as Exclude<T, symbol>;
}

type Option<T> = { value: T; label?: string; hint?: string };

/** Asks for one of `options`, proposing the first. */
export async function pick<T extends string>(message: string, options: Option<T>[]): Promise<T> {
  return (await answerTo(select<string>({ message, options }))) as T;
}
