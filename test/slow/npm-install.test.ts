import { expect, test } from "bun:test";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { $ } from "bun";
import { name, version } from "../../package.json";
import { makeProject, scratchDir } from "../support/project.ts";
import { copyOfRepo, expectToRunMigrations } from "../support/release.ts";

async function packed(copy) {
  const into = scratchDir();
  await $`npm pack --pack-destination ${into}`.cwd(copy).quiet();
  return join(into, `${name}-${version}.tgz`);
}

async function gitUrl(copy) {
  await makeProject({ bare: true }).sh(`cd ${copy} && git init && git add -A && git commit -m copy`);
  return `git+file://${copy}`;
}

// Bun would load both of these from the current folder, if the launcher let it.
const BUN_FILES = {
  ".env": "BASH_ENV=./from-env.sh\n",
  "from-env.sh": "touch loaded\n",
  "bunfig.toml": 'preload = ["./preload.ts"]\n',
  "preload.ts": 'await Bun.write("loaded", "");\n',
};

test.each([
  ["the packed package", packed, []],
  ["the packed package, without install scripts", packed, ["--ignore-scripts"]],
  ["a git URL", gitUrl, []],
])(
  "npm install -g of %s gives a decree that works outside the checkout",
  async (_, makeSource, flags) => {
    const [copy, prefix] = [await copyOfRepo(), join(scratchDir(), "my prefix")];
    const source = await makeSource(copy);
    await $`npm install -g --prefix ${prefix} --prefer-offline --no-audit ${flags} ${source}`.cwd(scratchDir()).quiet();
    rmSync(copy, { recursive: true });
    const decree = `"${prefix}/bin/decree"`;

    const project = await expectToRunMigrations(decree, { files: BUN_FILES });
    expect(project.exists("loaded")).toBe(false);
    expect((await project.sh(`${decree} --version`)).output).toBe(`decree ${version}\n`);
    expect((await project.sh(`${decree} schema`)).stdout).toBe((await project.run("schema")).stdout);

    const demo = makeProject({ bare: true });
    expect(await demo.sh(`${decree} init --example demo && ${decree} process`)).toMatchObject({ code: 0 });
    expect(demo.ledger()).toEqual(demo.list(".decree/migrations"));
    rmSync(prefix, { recursive: true });
  },
  300_000,
);
