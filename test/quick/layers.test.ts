import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { repoRoot } from "../support/project.ts";

const LAYERS = ["main.ts", "cli", "sources", "runner", "gates", "workspace", "ai", "runs", "project", "os"];
const layerOf = (file) => LAYERS.indexOf(file.split("/")[0]);
const files = [...new Bun.Glob("**/*.ts").scanSync(join(repoRoot, "src"))];
const sourceOf = (file) => readFileSync(join(repoRoot, "src", file), "utf8");

test("imports point down the layers, never up", () => {
  const imports = files.flatMap((file) =>
    [...sourceOf(file).matchAll(/(?:from |import\(|require\()"(\.[^"]+\.ts)"/g)].map(([, to]) => ({
      file,
      to: join(dirname(file), to),
    })),
  );
  expect(imports.length).toBeGreaterThan(20);
  expect(files.filter((file) => layerOf(file) < 0)).toEqual([]);
  expect(imports.filter(({ file, to }) => !to.startsWith("..") && layerOf(to) < layerOf(file))).toEqual([]);
});

test("only the command line prints", () => {
  const printing = files.filter((file) => layerOf(file) > 1 && /console\.|process\.std(out|err)/.test(sourceOf(file)));
  expect(printing).toEqual([]);
});
