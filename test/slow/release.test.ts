import { afterAll, beforeAll, expect, test } from "bun:test";
import { readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { $ } from "bun";
import { version } from "../../package.json";
import { archiveName, PLATFORMS } from "../../scripts/release/platforms.ts";
import { sha256 } from "../../scripts/release/texts.ts";
import { makeProject, repoRoot, scratchDir } from "../support/project.ts";
import { copyOfRepo, expectToRunMigrations, systemProgram } from "../support/release.ts";

const onLinuxX64 = test.if(process.platform === "linux" && process.arch === "x64");
let dir: string;
let server: Bun.Server;

// Built in a copy, so that dist/release never holds files with a test's address in them.
beforeAll(async () => {
  const copy = await copyOfRepo();
  symlinkSync(join(repoRoot, "node_modules"), join(copy, "node_modules"));
  dir = join(copy, "dist/release");
  const routes = { [`/v${version}/:name`]: ({ params }) => new Response(Bun.file(join(dir, params.name))) };
  server = Bun.serve({ hostname: "127.0.0.1", port: 0, routes });
  await $`${process.execPath} scripts/release/main.ts --url ${server.url.href}`.cwd(copy).quiet();
}, 600_000);

afterAll(() => server.stop(true));

async function binaryOf(platform) {
  const into = scratchDir();
  await $`tar -xzf ${join(dir, archiveName(platform))} -C ${into}`;
  expect(readdirSync(into).sort()).toEqual(["LICENSE", "THIRD-PARTY-LICENSES", "decree"]);
  return join(into, "decree");
}

function userWith(...programs) {
  const user = makeProject({ bare: true });
  for (const name of programs) symlinkSync(systemProgram(name), join(user.bin, name));
  return user;
}

async function brew(...args) {
  const standIn = join(repoRoot, "test/tools/homebrew-stand-in.rb");
  const result = await userWith("ruby", "tar", "gzip").sh(`ruby ${standIn} ${dir}/decree.rb ${args.join(" ")}`);
  expect(result).toMatchObject({ code: 0, stderr: "" });
  return JSON.parse(result.stdout);
}

test("the release has its files and no others, each with its sum", async () => {
  const files = [...PLATFORMS.map(archiveName), "install.sh", "decree.rb", "config.schema.json"];
  expect(readdirSync(dir).sort()).toEqual([...files, "SHA256SUMS"].sort());
  expect(await $`shasum -a 256 -c SHA256SUMS`.cwd(dir).text()).toBe(files.map((name) => `${name}: OK\n`).join(""));
  expect(readFileSync(join(dir, "config.schema.json"), "utf8")).toBe((await makeProject().run("schema")).stdout);
});

test("the installer gives a decree that runs migrations, and passes shellcheck", async () => {
  const user = userWith("curl", "tar", "gzip", "shasum");
  expect(await user.sh(`curl -fsS ${server.url}v${version}/install.sh | sh`)).toMatchObject({ code: 0, stderr: "" });
  await expectToRunMigrations(join(user.home, ".local/bin/decree"));
  expect(await $`shellcheck ${dir}/install.sh`.nothrow().text()).toBe("");
});

onLinuxX64("the arm64 binary runs a migration under qemu", async () => {
  const qemu = `${systemProgram("qemu-aarch64-static")} -L /usr/aarch64-linux-gnu`;
  // A routine cannot call this decree back, since the kernel does not know to run it under qemu.
  await expectToRunMigrations(`${qemu} ${await binaryOf("linux-arm64")}`, { followUp: false });
});

onLinuxX64("the musl binary runs migrations on Debian's musl", async () => {
  const lib = scratchDir();
  const gaps = join(repoRoot, "test/tools/musl-gaps.c");
  const whole = ["-Wl,--whole-archive", "-l:libstdc++.a", "-Wl,--no-whole-archive", "-lgcc", "-lgcc_eh"];
  await $`gcc -shared -fPIC -nostdlib -o ${lib}/libstdc++.so.6 ${gaps} ${whole}`;
  await expectToRunMigrations(`LD_LIBRARY_PATH=${lib} ${await binaryOf("linux-x64-musl")}`);
});

test("the arm64 musl binary asks for musl's arm64 loader", async () => {
  const head = readFileSync(await binaryOf("linux-arm64-musl")).toString("latin1", 0, 4096);
  expect(head).toContain("/lib/ld-musl-aarch64.so.1");
});

// macOS kills a program whose pages differ from the hashes in its signature.
test.each([
  ["darwin-x64", 0x01000007],
  ["darwin-arm64", 0x0100000c],
])("the %s binary is for that processor, and matches its signature", async (platform, cpuType) => {
  const binary = readFileSync(await binaryOf(platform));
  expect([binary.readUInt32LE(0), binary.readUInt32LE(4)]).toEqual([0xfeedfacf, cpuType]);
  const directory = binary.subarray(binary.lastIndexOf(Buffer.from("fade0c02", "hex")));
  const [hashesAt, pages, signedBytes] = [16, 28, 32].map((at) => directory.readUInt32BE(at));
  const pageSize = 2 ** directory[39];
  const signed = binary.subarray(0, signedBytes);
  const hashes = Array.from({ length: pages }, (_, n) => sha256(signed.subarray(n * pageSize, (n + 1) * pageSize)));
  expect(signedBytes).toBeGreaterThan(0.98 * binary.length);
  expect(sha256(hashes.join(""))).toBe(sha256(directory.toString("hex", hashesAt, hashesAt + 32 * pages)));
});

test.each([
  ["macos", "arm", "darwin-arm64"],
  ["macos", "intel", "darwin-x64"],
  ["linux", "arm", "linux-arm64"],
  ["linux", "intel", "linux-x64"],
])("on %s %s the formula names the %s archive and its sum", async (system, cpu, platform) => {
  expect(await brew(system, cpu)).toMatchObject({
    version,
    license: "MIT",
    url: `${server.url}v${version}/${archiveName(platform)}`,
    sha256: sha256(readFileSync(join(dir, archiveName(platform)))),
  });
});

onLinuxX64("the formula installs decree with its completions, and passes its own test", async () => {
  const prefix = scratchDir();
  await brew("linux", "intel", prefix);
  expect(readFileSync(join(prefix, "completions/zsh"), "utf8")).toStartWith("#compdef decree\n");
});
