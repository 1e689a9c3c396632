import { isCancel, select } from "@clack/prompts";
import { EXIT, UserError } from "../os/user-error.ts";

export function cancelled(): UserError {
  return new UserError({ cause: "cancelled; nothing was changed" }, EXIT.interrupted);
}

/** The answer to a question. Ctrl-C, Escape and the end of input all end the command. */
export async function answerTo<T>(question: Promise<T>): Promise<Exclude<T, symbol>> {
  const answer = await question;
  if (isCancel(answer)) throw cancelled();
  return answer as Exclude<T, symbol>;
}

type Option<T> = { value: T; label?: string; hint?: string };

/** Asks for one of `options`, proposing the first. */
export async function pick<T extends string>(message: string, options: Option<T>[]): Promise<T> {
  return (await answerTo(select<string>({ message, options }))) as T;
}
