import { expect, test } from "bun:test";
import { startInTerminal, waitFor } from "../support/project.ts";
import { makeRealAiProject } from "../support/real-ai.ts";

test("from an empty folder to three landed commits: init, plan and process, at a terminal", async () => {
  const words = ["add", "list", "remove"];
  const plan = words.map((word, at) => ({ title: `Make ${word}`, body: `Write ${word}.sh.`, needs: at ? [1] : [] }));
  const replies = [
    { text: `\`\`\`json\n${JSON.stringify(plan)}\n\`\`\`` },
    ...words.flatMap((word) => [
      { write: { path: `${word}.sh`, content: `echo ${word}\n` } },
      { text: `Wrote it.\nCOMMIT: Write ${word}\nVERDICT: PASS` },
      { text: "It does what was asked.\nVERDICT: PASS" },
    ]),
  ];
  const project = await makeRealAiProject("claude", replies, { bare: true });
  /** Takes the proposed answer to every question. */
  const accepting = async (...args) => {
    const terminal = startInTerminal(project, args);
    let [code, answered] = [undefined, 0];
    terminal.exited.then((exitCode) => (code = exitCode));
    const answer = () => {
      const asked = new Set(terminal.text().match(/◆ {2}.*/g)).size;
      if (asked > answered && args[0] !== "process") terminal.type("\r");
      answered = asked;
      return code !== undefined;
    };
    await waitFor(answer, `decree ${args[0]}`, 200_000);
    expect(code, terminal.text()).toBe(0);
    if (process.env.SHOW) console.log(terminal.text().slice(-2500));
  };
  await accepting("init");
  await accepting("plan", "A to-do tool in shell");
  await accepting("process");
  const { stdout } = await project.sh(
    "git log -3 --format=%s; git ls-files '*.sh' ':!.decree'; git status --porcelain",
  );
  expect(stdout).toBe("Write remove\nWrite list\nWrite add\nadd.sh\nlist.sh\nremove.sh\n");
  expect(JSON.stringify(project.turns()[0].tools)).not.toMatch(/"(Write|Edit|Bash)"/);
}, 300_000);
