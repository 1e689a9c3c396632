// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these strings are bash
import { expect, test } from "bun:test";
import { writeFileSync } from "node:fs";
import fc from "fast-check";
import { parseRoutineHeader, readRoutineHeader } from "../../src/project/routines/header.ts";
import { scratchDir } from "../support/project.ts";

test.each([
  ["#!/bin/bash\n# Title\n#\n# One\n# two\n#\n# Notes\n", ["One", "two"]],
  ["#!/bin/bash\n\n# shellcheck disable=SC1\n#Title\n#\n#\n#  One\n# shellcheck disable=SC2\nx", ["One"]],
  ["#!/bin/bash\n#\n# Title\n#\n# One\n", ["One"]],
  ["# Only a title\n\n# Not this\n", ["Only a title"]],
  ["#!/bin/bash\nset -e\n# Not this\n", []],
  ["", []],
])("the description of %j", (script, description) => {
  expect(parseRoutineHeader(script).description).toEqual(description);
});

test("a mention in a comment is no pre-check, and a line after the first command no parameter", () => {
  const script = '# Has no DECREE_PRE_CHECK\na="${a:-1}"\ncd sub\nb="${b:-2}"\n';
  expect(parseRoutineHeader(script)).toMatchObject({ hasPreCheck: false, parameters: [{ name: "a", default: "1" }] });
});

const ASKED = '[ "${DECREE_PRE_CHECK:-}" = true ]';
const PRE_CHECKS = [
  `if ${ASKED}; then exit 0; fi`,
  `${ASKED} && exit 0`,
  `${ASKED} &&\n  exit 0`,
  `${ASKED} \\\n  && { command -v sh >/dev/null || exit 1; exit 0; }`,
  `if ${ASKED}\nthen\n  if ! true; then echo see if it is there >&2; exit 1; elif false; then :; fi\n  exit 0\nfi # it's done`,
  `if ${ASKED}; then\n  true || { echo "fi } isn't\n  the end" >&2; exit 1; }\n  inner="\${inner:-no}"\n  exit 0\nfi`,
  'case "${DECREE_PRE_CHECK:-}" in\n  true) if true; then exit 0; fi ;;\nesac',
  `if [[ \${DECREE_PRE_CHECK-} == true ]];then for x in a b;do if true;then :;fi;done;exit $#;fi`,
];
const FILLERS = ["", "# it's a note", "set -eu", "set\t-e; set -u", 'message_dir="${message_dir:-}"', 'seq="${seq:?}"'];
const FORMS = ['N="${N:-V}"', "N=${N:-V}", '  N="${N-V}"  # a } "note"', 'export N="${N:=V}"', 'N="${N:-"V"}"'];
const headers = fc.record({
  lines: fc.array(
    fc.record({
      filler: fc.constantFrom(...FILLERS),
      form: fc.constantFrom(...FORMS),
      value: fc.constantFrom("", "x", "two words", "a #b", "a;b", "a && b", "é", "if", "http://h/?a=1"),
      sameLine: fc.boolean(),
    }),
    { maxLength: 5 },
  ),
  preCheck: fc.constantFrom(...PRE_CHECKS),
  place: fc.nat(5),
  newline: fc.constantFrom("\n", "\r\n"),
  bom: fc.constantFrom("", "\ufeff"),
});

test("the parameters and defaults are those that bash itself sees, however the header is laid out", () => {
  const path = `${scratchDir()}/routine.sh`;
  const property = fc.property(headers, ({ lines, preCheck, place, newline, bom }) => {
    const parts = lines.map(({ filler, form, value, sameLine }, index) => {
      const assignment = form.replaceAll("N", `p${index}`).replace("V", value);
      return sameLine && filler.startsWith("se") ? `${filler}; ${assignment}` : `${filler}\n${assignment}`;
    });
    const report = 'for n in ${!p*}; do echo "$n=${!n}"; done\nlate="${late:-}"\n';
    const script = `#!/usr/bin/env bash\n# Title\n#\n# About it.\n\n${parts.toSpliced(place, 0, preCheck).join("\n")}\n${report}`;
    const bash = Bun.spawnSync([Bun.which("bash"), "-c", script], { env: { seq: "0" } });
    expect(`${bash.stderr}`).toBe("");
    writeFileSync(path, bom + script.replaceAll("\n", newline));
    const { parameters, ...rest } = readRoutineHeader(path);
    expect(parameters.map((each) => `${each.name}=${each.default}\n`).join("")).toBe(`${bash.stdout}`);
    expect(rest).toEqual({ description: ["About it."], hasPreCheck: true });
  });
  fc.assert(property, { seed: 40, numRuns: 200 });
});

test("any text gives a header, and long repeats do not hang the reader", () => {
  const pieces = [...`"'\\\n\r#{}; \0`, "${", "&&", "if ", "a=", 'a="${a:-', "DECREE_PRE_CHECK", '\\"', "set "];
  const soup = fc.array(fc.oneof(fc.constantFrom(...pieces), fc.string({ unit: "binary", maxLength: 3 })));
  const check = (script) => {
    const { description, parameters } = parseRoutineHeader(script);
    for (const line of description) expect(script).toContain(line);
    for (const { name } of parameters) expect(script).toContain(`${name}=`);
  };
  fc.assert(
    fc.property(soup, (parts) => check(parts.join(""))),
    { seed: 7, numRuns: 2000 },
  );
  for (const start of ["", '"', "if DECREE_PRE_CHECK\n"])
    for (const piece of pieces)
      expect(parseRoutineHeader(start + piece.repeat(250_000 / piece.length)).parameters).toEqual([]);
});
