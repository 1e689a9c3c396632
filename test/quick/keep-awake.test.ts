import { expect, test } from "bun:test";
import { isRunning, makeProject, waitFor } from "../support/project.ts";

/** A stand-in that notes its pid and arguments, then runs its command as the real tools do. */
const INHIBITOR = 'echo "$$ $*" >>"$HOME/../project/inhibited"; exec "${@: -1}"';

async function startLongRun(tool, config = "") {
  const project = makeProject({
    config,
    routines: { develop: "for _ in $(seq 150); do [ -e go ] || sleep 0.1; done" },
    programs: { [tool]: INHIBITOR },
  });
  await project.run("send", "job");
  return { project, daemon: project.start(["daemon"]) };
}

test("a long run keeps the machine awake until decree stops or is killed, unless that is turned off", async () => {
  const off = await startLongRun("caffeinate", "keep_awake: false\n");
  const [mac, linux] = [await startLongRun("caffeinate"), await startLongRun("systemd-inhibit")];
  const held = ({ project }) => waitFor(() => project.lines("inhibited")[0]?.split(" "));
  const [[macPid, ...macArgs], [linuxPid, ...linuxArgs]] = [await held(mac), await held(linux)];
  expect([macArgs[0], linuxArgs[0]]).toEqual(["-i", "--what=idle:sleep"]);
  expect([isRunning(macPid), isRunning(linuxPid)]).toEqual([true, true]);
  linux.daemon.kill("SIGKILL");
  mac.daemon.kill("SIGTERM");
  for (const { project } of [off, linux]) project.write("go", "");
  await waitFor(() => !isRunning(macPid) && !isRunning(linuxPid));
  expect(off.project.exists("inhibited")).toBe(false);
});
