import { afterEach, describe, expect, test } from "bun:test";
import * as fs from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { archiveName, PLATFORMS } from "../../scripts/release/platforms.ts";
import { installerText, sha256, sumsText } from "../../scripts/release/texts.ts";
import { shellWord } from "../../src/os/text.ts";
import { makeProject, scratchDir, waitFor } from "../support/project.ts";
import { systemProgram } from "../support/release.ts";

// These archives hold a script that says which one it came from. release.test.ts installs the real binary.
function archiveOf(script) {
  const dir = scratchDir();
  fs.writeFileSync(join(dir, "decree"), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  return Bun.spawnSync(["tar", "-czf", "-", "-C", dir, "decree"]).stdout;
}

function releaseFiles(version, script = `echo "decree ${version}"`) {
  const archives = PLATFORMS.map((platform) => [archiveName(platform), archiveOf(`${script} # ${platform}`)]);
  const sums = sumsText(new Map(archives.map(([name, bytes]) => [name, sha256(bytes)])));
  return [...archives, ["SHA256SUMS", Buffer.from(sums)]].map(([name, bytes]) => [`/v${version}/${name}`, bytes]);
}

const RELEASES = [...releaseFiles("1.2.0"), ...releaseFiles("1.1.0")];
const ARCHIVE = "/v1.2.0/decree-linux-x64.tar.gz";
const servers = [];
afterEach(() => servers.splice(0).map((server) => server.stop(true)));

/** A user on Linux x64, and a server whose `files` a test may change. A file that is a function gets the socket. */
function makeUser({ programs = ["curl", "sha256sum"], shell = "sh", env } = {}) {
  const files = new Map(RELEASES);
  const server = Bun.listen({
    hostname: "127.0.0.1",
    port: 0,
    socket: {
      data(socket, request) {
        const file = files.get(request.toString().split(" ")[1]);
        if (typeof file === "function") return file(socket);
        const head = `HTTP/1.1 ${file ? "200 OK" : "404 Not Found"}\r\nContent-Length: ${file?.length ?? 0}\r\n\r\n`;
        socket.end(Buffer.concat([Buffer.from(head), file ?? Buffer.alloc(0)]));
      },
    },
  });
  servers.push(server);
  const url = `http://127.0.0.1:${server.port}`;
  const user = makeProject({ bare: true, env, files: { "install.sh": installerText({ url, version: "1.2.0" }) } });
  for (const name of ["tar", "gzip", ...programs]) fs.symlinkSync(systemProgram(name), join(user.bin, name));
  const isOn = (system, machine) => user.program("uname", `[ "$1" = -s ] && echo ${system} || echo ${machine}`);
  isOn("Linux", "x86_64");
  const folder = join(user.home, ".local/bin");
  const install = (args = "") => user.sh(`cat install.sh | ${shell} -s -- ${args}`);
  const installed = async (dir = folder) => (await user.sh(`${shellWord(dir)}/decree --version`)).stdout;
  return { ...user, files, url, folder, isOn, install, installed };
}

test.each([
  ["sh", ["curl", "sha256sum"]],
  ["bash", ["wget", "shasum"]],
  ["busybox sh", ["busybox", "curl", "sha256sum"]],
  ["zsh --emulate sh", ["zsh", "curl", "shasum"]],
])("installs into ~/.local/bin under %s with %j", async (shell, programs) => {
  const user = makeUser({ shell, programs });
  expect(await user.install()).toMatchObject({ code: 0, stderr: "" });
  expect(await user.installed()).toBe("decree 1.2.0\n");
  expect(fs.readdirSync(user.folder)).toEqual(["decree"]);
});

test.each([
  ["Linux", "x86_64", {}, "linux-x64"],
  ["Linux", "aarch64", { ldd: "echo 'ldd (GNU libc) 2.36'" }, "linux-arm64"],
  ["Linux", "x86_64", { ldd: "echo 'musl libc (x86_64)' >&2; exit 1" }, "linux-x64-musl"],
  ["Linux", "aarch64", { ldd: "echo 'musl libc (aarch64)' >&2; exit 1" }, "linux-arm64-musl"],
  ["Darwin", "arm64", {}, "darwin-arm64"],
  ["Darwin", "x86_64", { sysctl: "exit 1" }, "darwin-x64"],
  ["Darwin", "x86_64", { sysctl: "echo 1" }, "darwin-arm64"],
])("on %s %s with %j it picks %s", async (system, machine, programs, platform) => {
  const user = makeUser();
  user.isOn(system, machine);
  for (const [name, body] of Object.entries(programs)) user.program(name, body);
  expect((await user.install()).code).toBe(0);
  expect(fs.readFileSync(join(user.folder, "decree"), "utf8")).toEndWith(`# ${platform}\n`);
});

test.each([
  ["Linux", "riscv64"],
  ["MINGW64_NT-10.0", "x86_64"],
])("%s %s is refused by name", async (system, machine) => {
  const user = makeUser();
  user.isOn(system, machine);
  expect(await user.install()).toMatchObject({ code: 1, stderr: expect.stringContaining(`${system} on ${machine}`) });
});

test("takes a version and a folder, in each spelling", async () => {
  const user = makeUser();
  await user.install(`--version v1.1.0 --dir "it's my bin"`);
  expect(await user.installed(user.path("it's my bin"))).toBe("decree 1.1.0\n");
  await user.install("--version=1.1.0 --dir=~/tools/");
  expect(await user.installed(join(user.home, "tools"))).toBe("decree 1.1.0\n");
  await user.sh("DECREE_INSTALL_DIR=from-env sh install.sh");
  expect(await user.installed(user.path("from-env"))).toBe("decree 1.2.0\n");
});

test("--url names a mirror", async () => {
  const [user, mirror] = [makeUser(), makeUser()];
  user.files.clear();
  expect((await user.install(`--url ${mirror.url}/`)).code).toBe(0);
});

test.each([
  ["--prefix x", "unknown option '--prefix'"],
  ["--dir", "--dir needs a value"],
  ["--dir --version 1.1.0", "--dir needs a value"],
  ["--version ../x", "'../x' is not a version"],
])("%s is a usage error", async (args, cause) => {
  expect(await makeUser().install(args)).toMatchObject({ code: 2, stderr: expect.stringContaining(cause) });
});

test.each([
  [["sha256sum"], "neither curl nor wget"],
  [["curl"], "neither sha256sum nor shasum"],
])("with only %j it installs nothing", async (programs, cause) => {
  const user = makeUser({ programs });
  expect(await user.install()).toMatchObject({ code: 1, stderr: expect.stringContaining(cause) });
  expect(fs.readdirSync(user.folder)).toEqual([]);
});

test("needs no root, and names a folder that it cannot write to", async () => {
  const asUser = process.getuid() === 0 ? `${systemProgram("setpriv")} --reuid 65534 --regid 65534 --clear-groups` : "";
  const user = makeUser({ shell: `${asUser} sh` });
  await user.sh("chmod a+x .. ../.. && mkdir -m 777 open && mkdir -m 555 closed");
  expect((await user.install("--dir open")).code).toBe(0);
  expect(fs.statSync(user.path("open/decree")).uid).not.toBe(0);
  const refused = await user.install("--dir closed");
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining(`cannot write to ${user.path("closed")}`) });
});

describe("advice on PATH", () => {
  test.each([
    ["bash", ".bashrc"],
    ["zsh", ".zshrc"],
    ["fish", ".config/fish/config.fish"],
    ["dash", ".profile"],
  ])("the line for %s works in it", async (shell, file) => {
    const user = makeUser({ env: { SHELL: systemProgram(shell) } });
    const { stdout } = await user.install(`--dir "it's \\$my bin"`);
    expect(stdout).toContain(`is not on your PATH.\nAdd this line to ~/${file},`);
    user.write("rc", `${stdout.trimEnd().split("\n").at(-1)}\ndecree --version\n`);
    expect((await user.sh('"$SHELL" rc')).stdout).toBe("decree 1.2.0\n");
  });

  test("there is none when the folder is on PATH", async () => {
    const user = makeUser();
    expect((await user.install(`--dir ${user.bin}`)).stdout).toEndWith("decree init\n");
  });

  test("another decree that comes first is named", async () => {
    const user = makeUser();
    user.program("decree", "echo decree 0.3.0");
    const { stdout } = await user.sh(`PATH=$PATH:${user.folder} sh install.sh`);
    expect(stdout).toContain(`Another decree, ${user.bin}/decree, comes first`);
  });
});

describe("the old binary goes on working", () => {
  async function makeUserOfOldVersion(options) {
    const user = makeUser(options);
    await user.install("--version 1.1.0");
    const expectUntouched = async () => {
      expect(await user.installed()).toBe("decree 1.1.0\n");
      expect(fs.readdirSync(user.folder)).toEqual(["decree"]);
    };
    return { ...user, expectUntouched };
  }

  const whole = new Map(RELEASES).get(ARCHIVE);
  const firstHalf = (socket) => {
    socket.write(`HTTP/1.1 200 OK\r\nContent-Length: ${whole.length}\r\n\r\n`);
    socket.write(whole.subarray(0, whole.length / 2));
  };
  const dropsTheLine = (socket) => {
    firstHalf(socket);
    socket.end();
  };

  test.each([
    ["the connection drops", [[ARCHIVE, dropsTheLine]], "could not download"],
    ["the archive is missing", [[ARCHIVE, undefined]], "could not download"],
    ["the archive is short", [[ARCHIVE, whole.subarray(0, -1)]], "does not match its SHA-256 sum"],
    ["the archive is another", [[ARCHIVE, archiveOf("touch ran; echo decree 1.2.0")]], "does not match"],
    ["the sums are empty", [["/v1.2.0/SHA256SUMS", Buffer.alloc(0)]], "does not match"],
    ["the new binary cannot run", releaseFiles("1.2.0", "exit 126"), "does not run on this machine"],
    ["the new binary is another version", releaseFiles("1.2.0", "echo decree 0.3.0"), "is decree 0.3.0, not"],
  ])("when %s", async (_, changes, cause) => {
    const user = await makeUserOfOldVersion();
    for (const [path, file] of changes) user.files.set(path, file);
    expect(await user.install()).toMatchObject({ code: 1, stderr: expect.stringContaining(cause) });
    expect(user.exists("ran")).toBe(false);
    await user.expectUntouched();
  });

  test("when the installer is stopped in mid-download", async () => {
    const user = await makeUserOfOldVersion();
    let stalled = false;
    user.files.set(ARCHIVE, (socket) => {
      firstHalf(socket);
      stalled = true;
    });
    const child = Bun.spawn(["sh", "install.sh"], { cwd: user.dir, env: user.env, detached: true, stdout: "ignore" });
    await waitFor(() => stalled);
    expect(await user.installed()).toBe("decree 1.1.0\n");
    process.kill(-child.pid, "SIGTERM");
    expect(await child.exited).toBe(143);
    await user.expectUntouched();
  });

  test.each(["sh", "bash"])("when %s gets the installer itself cut off", async (shell) => {
    const user = await makeUserOfOldVersion();
    const script = user.read("install.sh").trimEnd();
    const lineEnds = [...script.matchAll(/\n/g)].map(({ index }) => index + 1);
    const lastBytes = Array.from({ length: 20 }, (_, back) => script.length - 1 - back);
    const anywhere = fc.sample(fc.nat(script.length - 1), { seed: 6, numRuns: 100 });
    const cuts = [...lineEnds, ...lastBytes, ...anywhere].join(" ");
    const { stdout } = await user.sh(`for n in ${cuts}; do head -c $n install.sh | ${shell}; done`);
    expect(stdout).toBe("");
    await user.expectUntouched();
  });

  test("in a process that has it open during an upgrade", async () => {
    const user = await makeUserOfOldVersion();
    const { stdout } = await user.sh(`{ sh install.sh >/dev/null && sh <&3; } 3<${user.folder}/decree`);
    expect([stdout, await user.installed()]).toEqual(["decree 1.1.0\n", "decree 1.2.0\n"]);
  });
});
