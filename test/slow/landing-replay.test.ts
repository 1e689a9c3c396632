import { expect, test } from "bun:test";
import { shellWord } from "../../src/os/text.ts";
import { repoRoot } from "../support/project.ts";
import { forRoutine, passes } from "../support/repo.ts";
import { makeWorktreeRepo } from "../support/worktrees.ts";

// The AI makes its folder's files those of the next commit, through an index of its own.
const REPLAY = `n=$((10#\${DECREE_MIGRATION%.md})); from=$(sed -n "\${n}p" "$HOME/trees"); to=$(sed -n "$((n + 1))p" "$HOME/trees")
(export GIT_DIR=$(cat "$HOME/source") GIT_WORK_TREE=$PWD GIT_INDEX_FILE=$HOME/index
git read-tree "$from"; git update-index -q --refresh; git read-tree -m -u "$from" "$to") >&2`;

/** Has the AI replay these commits of another repository, and expects the same trees on the branch and on disk. */
async function replay(source, range) {
  const project = makeWorktreeRepo({ turns: [passes({ run: REPLAY })] });
  project.write(".decree/config.yml", "workspace: worktree\nsetup: ''\nreview: false\nai: {tool: claude}\n");
  await project.exits(0, "routine-sync");
  project.commit("plain settings");
  const git = `git -C ${shellWord(source)}`;
  const all = project.linesOf(`${git} log --first-parent --reverse --format=%T ${range}`);
  const trees = all.filter((tree, at) => tree !== all[at - 1]);
  project.must(`${git} rev-parse --absolute-git-dir >"$HOME/source"; ${git} hash-object -t tree /dev/null >"$HOME/trees"
    printf '%s\\n' ${trees.join(" ")} >>"$HOME/trees"`);
  for (const at of trees.keys())
    project.write(`.decree/migrations/${`${at + 1}`.padStart(4, "0")}.md`, forRoutine("develop", `Step ${at + 1}`));
  await project.exits(0, "process");
  const listings = (command, ids) =>
    project.must(`for id in ${ids.join(" ")}; do ${command} ls-tree $id | grep -v '\t.decree$' || true; echo; done`);
  const landed = project.linesOf("git log --reverse --grep=^Decree-Run --format=%T");
  expect(listings("git", landed).split("\n\n")).toEqual(listings(git, trees).split("\n\n"));
  // With a new index, git reads every file again.
  expect([project.dirty(), project.must("rm .git/index; git reset -q; git status --porcelain")]).toEqual([[], ""]);
  expect(project.ai.calls()).toHaveLength(trees.length);
}

test("this repository's history, replayed as an AI's work, gives the same trees", async () => {
  await replay(repoRoot, `-n ${process.env.DECREE_TEST_RUNS ?? 100} HEAD`);
}, 900_000);

test("so do renames, modes, links, binary files and odd names", async () => {
  const source = makeWorktreeRepo({ git: false });
  const steps = String.raw`
    mkdir -p a/b; seq 100 >a/b/c; echo run >tool; head -c 3000000 /dev/urandom >big.bin; : >empty; printf 'a\r\nb\r\n' >crlf
    mv a z; chmod +x tool; printf '\0\377' >>big.bin
    ln -s z/b link; ln -s nowhere dangling; ln -s /etc absolute; ln -s $'\377\n' odd-target
    for name in 'a b' ' lead' 'trail ' -rf $'new\nline' $'tab\t' 'quo"te' 'back\slash' '*' '[a]' ':(top)x' '!no' '#no' é $'e\314\201' 日本語 $'\377\376' HEAD; do echo 1 >"./$name"; done
    for name in ./*; do if test -f "$name" && ! test -L "$name"; then echo 2 >>"$name"; fi; done
    mkdir $'\377dir'; mv $'\377\376' $'new\nline' '*' $'\377dir'; rm ./-rf ':(top)x' '[a]'
    rm tool link; mkdir tool link; echo x >tool/x; echo y >link/c
    rm -r tool z; echo file >tool; ln -s link z
    rm z dangling; mkdir -p z/b; echo real >z/b/c; echo real >dangling; rm empty; ln -s tool empty
    mv tool Tool; mv crlf swap; mv big.bin crlf; mv swap big.bin; ln -sfn Tool odd-target
    long=$(printf 'n%.0s' $(seq 250)); mkdir -p $long/$long; echo deep >$long/$long/$long
    mkdir many; for n in $(seq 3000); do echo $n >many/$n; done
    echo '*.log' >.gitignore; echo '*.txt text eol=lf' >.gitattributes; echo text >a.txt; rm -r many
    rm -r ./*`;
  source.must("rm -rf .decree .claude; git init -q");
  for (const step of steps.trim().split("\n")) source.must(`${step}; git add -A; git commit -qm step`);
  await replay(source.dir, "HEAD");
}, 300_000);
