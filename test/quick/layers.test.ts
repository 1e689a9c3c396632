import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { repoRoot } from "../support/project.ts";

const LAYERS = ["main.ts", "cli", "sources", "runner", "gates", "workspace", "ai", "runs", "project", "os"];
const layerOf = (file) => LAYERS.indexOf(file.split("/")[0]);
const files = [...new Bun.Glob("**/*.ts").scanSync(join(repoRoot, "src"))];
const sourceOf = (file) => readFileSync(join(repoRoot, "src", file), "utf8");
const imports = files.flatMap((file) =>
  [...sourceOf(file).matchAll(/(?:from |import\(|require\()"(\.[^"]+\.ts)"/g)].map(([, to]) => ({
    file,
    to: join(dirname(file), to),
  })),
);

test("imports point down the layers, never up", () => {
  expect(imports.length).toBeGreaterThan(20);
  expect(files.filter((file) => layerOf(file) < 0)).toEqual([]);
  expect(imports.filter(({ file, to }) => !to.startsWith("..") && layerOf(to) < layerOf(file))).toEqual([]);
});

test("only the command line prints", () => {
  const printing = files.filter((file) => layerOf(file) > 1 && /console\.|process\.std(out|err)/.test(sourceOf(file)));
  expect(printing).toEqual([]);
});

test("imports form no circle", () => {
  const leadsTo = Map.groupBy(imports, ({ file }) => file);
  const circles = [];
  const cleared = new Set();
  const follow = (file, trail) => {
    if (trail.includes(file)) return circles.push([...trail.slice(trail.indexOf(file)), file].join(" → "));
    if (cleared.has(file)) return;
    for (const { to } of leadsTo.get(file) ?? []) follow(to, [...trail, file]);
    cleared.add(file);
  };
  for (const file of files) follow(file, []);
  expect(circles).toEqual([]);
});
