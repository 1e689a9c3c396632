import { isCancel, select } from "@clack/prompts";
import { UserError } from "../../os/user-error.ts";

const INTERRUPTED = 130;

export function cancelled(): UserError {
  return new UserError({ cause: "cancelled; nothing was changed" }, INTERRUPTED);
}

/** The answer to a question. Ctrl-C, Escape and the end of input all end the command. */
export async function answerTo<T>(question: Promise<T>): Promise<Exclude<T, symbol>> {
  const answer = await question;
  if (isCancel(answer)) throw cancelled();
  return answer as Exclude<T, symbol>;
}

export interface Option<T> {
  value: T;
  label?: string;
  hint?: string;
}

/** Asks for one of `options`, proposing the first. */
export async function pick<T extends string>(message: string, options: Option<T>[]): Promise<T> {
  return (await answerTo(select<string>({ message, options }))) as T;
}
