import { parseEnv } from "node:util";
import type { Env } from "./child.ts";
import { KIB, readTail, readText, statIfReadable } from "./files.ts";
import { orProblem } from "./user-error.ts";

const SECRET_NAME =
  /(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL)S?(?:_|\d|$)|(?:^|_)(?:PASS|PW|PAT|AUTH|AUTHORIZATION|BEARER|JWT|COOKIE|DSN|SALT|WEBHOOK)(?:_|$)|_PWD$/i;
/** Such a variable says where a secret is or how it is used, and does not hold it. */
const ABOUT_A_SECRET = /_(?:FILE|PATH|DIR|SOCK|NAME|USER|USERNAME|TYPE|METHOD|MODE|HOST|TTL)$|^GIT_CONFIG_KEY_/i;
/** These keys are those of a table. */
const DATA_KEY = /(?:^|_)(?:PARTITION|SORT|RANGE|FOREIGN)_KEYS?$/i;
/** Masking these would garble ordinary text, and hide nothing. */
const NO_SECRET = /^(?:postgres|password|changeme|example|default|secret|enabled|disabled|required|optional|\d{1,7})$/i;
const SHORTEST = 6;

const isWorthMasking = (value: string): boolean => value.length >= SHORTEST && !NO_SECRET.test(value);

/** Gives the function that replaces each secret of these environments with `[masked NAME]`. */
export function secretMasker(...envs: Env[]): (text: string) => string {
  const names = new Map<string, string>();
  for (const [name, value = ""] of envs.flatMap((env) => Object.entries(env))) {
    const isSecret = SECRET_NAME.test(name) && !ABOUT_A_SECRET.test(name) && !DATA_KEY.test(name);
    const passwordInUrl = /:\/\/[^\s/:@]*:([^\s/]+)@/.exec(value)?.[1];
    // A log may hold only some lines of a private key.
    const lines = isSecret ? value.split("\n").filter((line) => line.trim().length >= 16) : [];
    for (const part of [isSecret ? value : "", passwordInUrl ?? "", ...lines]) {
      const secret = part.trim();
      if (!isWorthMasking(secret)) continue;
      const forms = [secret, JSON.stringify(secret).slice(1, -1), encodeURIComponent(secret.toWellFormed())];
      for (const form of forms) names.set(form, name);
    }
  }
  if (names.size === 0) return (text) => text;
  // Masks come first, so that masking twice changes nothing, and then the longest, since one secret may hold another.
  const secrets = [...names.keys()].sort((a, b) => b.length - a.length);
  const masks = [...new Set(names.values())].map((name) => `[masked ${name}]`);
  const pattern = new RegExp([...masks, ...secrets].map((each) => RegExp.escape(each)).join("|"), "g");
  return (text) => text.replace(pattern, (found) => (names.has(found) ? `[masked ${names.get(found)}]` : found));
}

const ENV_FILE = /(^|\/)(\.env(\.(?!example|sample|template)[^/]+)?|[^/]+\.env|\.envrc|\.dev\.vars)$/;
const envFiles = new Set(process.env.DECREE_ENV_FILES?.split("\n"));
let ownMasker: ((text: string) => string) | undefined;

/** From now on, also masks the secrets in those of the files that are named like `.env`. */
export function maskEnvFiles(paths: string[]): void {
  for (const path of paths) if (ENV_FILE.test(path)) envFiles.add(path);
  // The files may have changed since they were read.
  ownMasker = undefined;
}

/** The variable that hands those files on to a run's `decree` commands. */
export const envFilesVariable = (): Env => ({ DECREE_ENV_FILES: [...envFiles].join("\n") });

/** A plain word may be the project's name, and would garble ordinary text, so it is masked only as `NAME=word`. */
function readEnvFile(path: string): Env[] {
  const text = statIfReadable(path)?.isFile() ? orProblem(() => readText(path)).value : undefined;
  const values = Object.entries(parseEnv(text ?? ""));
  return values.flatMap(([name, value = ""]) =>
    /^[a-z]{1,12}$/.test(value) && isWorthMasking(value)
      ? ["", '"', "'"].map((quote) => ({ [name]: `${name}=${quote}${value}${quote}` }))
      : { [name]: value },
  );
}

/** For any text that decree copies onward. Mask before cutting, since half a secret is not recognized. */
export function maskSecrets(text: string): string {
  ownMasker ??= secretMasker(process.env, ...[...envFiles].flatMap(readEnvFile));
  return ownMasker(text);
}

/** The end of a log, for a prompt. It is read from further back, so that the cut splits no secret. */
export function maskedTail(path: string, length: number): string {
  return maskSecrets(Bun.stripANSI(readTail(path, length + 4 * KIB)))
    .slice(-length)
    .toWellFormed();
}
