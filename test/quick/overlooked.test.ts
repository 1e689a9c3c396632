import { expect, test } from "bun:test";
import { makeProject, message } from "../support/project.ts";

const withFiles = (...names) =>
  makeProject({
    routines: { develop: "true" },
    files: Object.fromEntries(names.map((name) => [`.decree/${name}`, message({ cron: '"0 9 * * *"' })])),
  });

test.each([["process"], ["process --dry-run"], ["status"], ["doctor"]])(
  "%s names the files that look meant, but are not read",
  async (command) => {
    const migrations = ["01-a.markdown", "02-b.md.txt", "03-c", "04-d/spec.md"].map((name) => `migrations/${name}`);
    const project = withFiles(...migrations, "inbox/bug.txt", "cron/nightly.yml", "config.yaml");
    const { output } = await project.run(...command.split(" "));
    expect(output).toContain(
      ".decree/migrations: only *.md files directly in this folder run, so not: 01-a.markdown, 02-b.md.txt, 03-c, 04-d\n",
    );
    for (const text of ["not: bug.txt", "not: nightly.yml", ".decree/config.yaml: this file is not read"])
      expect(output).toContain(text);
  },
);

test("cron list names a schedule that is not read", async () => {
  expect((await withFiles("cron/nightly.yml").run("cron")).stderr).toContain("not: nightly.yml");
});

test("backups, attachments, archives and switched-off files get no warning", async () => {
  const beside = ["01-a.md.orig", "01-a.png", "01-sample.txt", "._01-a.markdown", "archive/00-a.md"];
  const project = withFiles(...beside.map((name) => `migrations/${name}`), "cron/a.md.disabled", "inbox/a.md.tmp");
  expect((await project.run("process")).stderr).toBe("");
});
