import { KIB } from "../../os/files.ts";
import { type Problem, UserError } from "../../os/user-error.ts";
import { fieldError, isBookkeeping, type Message } from "./message.ts";

/** decree's own variables, and those that steer the shell, the loader, git or an interpreter. */
const RESERVED = new RegExp(
  `^(${[
    "message_(file|dir|id)|DECREE_.*|CLAUDECODE",
    "PATH|HOME|IFS|ENV|BASH.*|SHELL(OPTS)?|CDPATH|GLOBIGNORE|EXECIGNORE|PS4|PROMPT_COMMAND|(OLD)?PWD|POSIXLY_CORRECT",
    "TMPDIR|XDG_.*|ZDOTDIR|LD_.*|DYLD_.*|GCONV_PATH|LOCPATH",
    "GIT_(DIR|WORK_TREE|INDEX_FILE|EXEC_PATH|SSH.*|CONFIG.*|ASKPASS|EXTERNAL_DIFF|.*OBJECT_DIRECTOR.*|PAGER|EDITOR)",
    "BUN_.*|NODE_(OPTIONS|PATH)|PYTHON(PATH|HOME|STARTUP)|PERL5?(LIB|OPT)|RUBY(LIB|OPT)|JAVA_TOOL_OPTIONS",
  ].join("|")})$`,
  "s",
);

const isRefused = (key: string): boolean => RESERVED.test(key) || key === "" || /[=\0]/.test(key);

/** The fields that a routine gets as variables. A null field is undefined, so that it is unset. */
export function fieldVariables(message: Message): { variables: NodeJS.ProcessEnv; warnings: Problem[] } {
  const variables: NodeJS.ProcessEnv = {};
  const warnings: Problem[] = [];
  for (const [key, { value, line }] of message.fields) {
    if (isBookkeeping(key)) continue;
    const cause = `the field "${key}" is not exported, because decree or the shell relies on that name`;
    if (isRefused(key)) warnings.push({ file: message.file, line, cause, next: "Give the field another name." });
    else variables[key] = value;
  }
  return { variables, warnings };
}

/** Throws if a field could not be passed in the environment. */
export function checkExportable(message: Message): void {
  // Each field becomes a variable, and bash takes minutes to start with 50,000 of them.
  if ([...message.fields.keys()].filter((key) => !isBookkeeping(key)).length > 5000) {
    const cause = "the front matter is over the limit of 5,000 fields";
    throw new UserError({ file: message.file, cause, next: "Move the data into the body." });
  }
  for (const [key, { value = "" }] of message.fields) {
    if (Buffer.byteLength(value) > 100 * KIB) {
      throw fieldError(message, key, `the field "${key}" is over the limit of 100 KiB`, "Move the text into the body.");
    }
    if (value.includes("\0")) throw fieldError(message, key, `the field "${key}" holds a NUL character`, "Remove it.");
  }
}
