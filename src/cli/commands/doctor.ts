import { abortOnSignals, exitCodeOfSignal } from "../../os/signals.ts";
import { count, printable } from "../../os/text.ts";
import { describeProblem, EXIT } from "../../os/user-error.ts";
import { examine } from "../doctor/examine.ts";
import type { Finding, Level } from "../doctor/finding.ts";
import { screenWidth, wrapLine } from "../render/wrap.ts";
import type { Invocation } from "../table.ts";
import { color, printJson } from "../terminal.ts";

const PAINT: Record<Level, (text: string) => string> = { ok: color.green, warn: color.yellow, fail: color.red };
const SUBJECT_WIDTH = 14;

export async function run({ json }: Invocation): Promise<number> {
  const { signal } = abortOnSignals();
  const all: ({ subject: string } & Finding)[] = [];
  await examine((subject, findings) => {
    for (const finding of findings) {
      all.push({ subject, ...finding });
      if (!json) console.log("%s", findingText(subject, finding));
    }
  }, signal);
  if (signal.aborted) return exitCodeOfSignal(signal);
  const total = (level: Level): number => all.filter((finding) => finding.level === level).length;
  const [failures, warnings] = [total("fail"), total("warn")];
  if (json) printJson({ ok: failures === 0, failures, warnings, findings: all });
  else console.log(`\n${count(failures, "failure")}, ${count(warnings, "warning")}.`);
  return failures === 0 ? EXIT.ok : EXIT.failed;
}

function findingText(subject: string, finding: Finding): string {
  const tag = finding.level.toUpperCase().padEnd(6);
  const [indent, width] = [" ".repeat(tag.length + SUBJECT_WIDTH), screenWidth()];
  const lines = printable(describeProblem(finding))
    .split(/\n */)
    .flatMap((line) => wrapLine(line, width - indent.length, "").split("\n"));
  return PAINT[finding.level](tag) + subject.padEnd(SUBJECT_WIDTH) + lines.join(`\n${indent}`);
}
