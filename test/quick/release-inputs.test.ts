import { expect, test } from "bun:test";
import { dependencies } from "../../package.json";
import { thirdPartyLicences } from "../../scripts/release/licences.ts";
import { makeProject, repoRoot } from "../support/project.ts";

test.each([
  ["", "the download address is missing"],
  ["--ulr https://example.com", "--ulr"],
  ["--url example.com/decree", "invalid address"],
  ["--url http://example.com/decree", "invalid address"],
  ["--url https://user:secret@example.com/decree", "invalid address"],
  [`--url 'https://example.com/#{x}"'`, "invalid address"],
  ["--url https://example.com --homepage 'a b'", "for --homepage"],
])("a release with the arguments [%s] is refused", async (args, cause) => {
  const result = await makeProject({ bare: true }).sh(
    `${process.execPath} ${repoRoot}/scripts/release/main.ts ${args}`,
  );
  expect(result).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining(cause) });
});

test("the npm launcher says what to do when Bun is not beside it", async () => {
  const result = await makeProject({ bare: true }).sh(`mkdir bin && cp ${repoRoot}/bin/decree bin && bin/decree`);
  expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining("the bun package is missing") });
});

test("the third-party licences cover each dependency and what it brings along, but no development tool", () => {
  const sections = thirdPartyLicences().split(/^={80}\n/m);
  const sectionOf = (name) => sections.find((section) => section.startsWith(`${name} `));
  for (const name of [...Object.keys(dependencies), "execa"]) expect(sectionOf(name)).toMatch(/copyright|LGPL/i);
  expect(sectionOf("typescript")).toBeUndefined();
});
