import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { shellWord } from "../../src/os/text.ts";
import { makeProject, repoRoot, scratchDir, waitFor } from "./project.ts";

const installDir = process.env.DECREE_TEST_AI_DIR ?? join(repoRoot, ".cache/ai-clis");
const installed = (name) => join(installDir, "node_modules/.bin", name);
const system = (name) => Bun.which(name, { PATH: "/usr/bin:/bin:/usr/sbin:/sbin" }) ?? missing(name);
const isRoot = process.getuid() === 0;

function missing(name) {
  throw new Error(`the real AI CLIs run only in a network namespace, which needs Linux and \`${name}\``);
}

// On import, so that a first download counts towards no test's time.
if (!Bun.spawnSync(["bash", join(repoRoot, ".ci/install-ai")], { stderr: "inherit" }).success) {
  throw new Error(".ci/install-ai failed");
}

/** What points each CLI at the mock: variables, and files in the home folder. */
const SETUPS = {
  claude: (url) => ({
    env: {
      ANTHROPIC_BASE_URL: url,
      CLAUDE_CODE_OAUTH_TOKEN: "dummy",
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
      CLAUDE_CODE_MAX_RETRIES: "0",
    },
  }),
  codex: (url) => ({
    env: { MOCK_API_KEY: "dummy" },
    files: {
      ".codex/config.toml": `model = "mock-1"
model_provider = "mock"
[model_providers.mock]
name = "mock"
base_url = "${url}/v1"
env_key = "MOCK_API_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
`,
    },
  }),
  copilot: (url) => ({
    env: {
      COPILOT_OFFLINE: "true",
      COPILOT_PROVIDER_BASE_URL: `${url}/v1`,
      COPILOT_PROVIDER_API_KEY: "dummy",
      COPILOT_MODEL: "mock-1",
    },
  }),
  gemini: (url) => ({
    env: { GOOGLE_GEMINI_BASE_URL: url, GEMINI_API_KEY: "dummy", GEMINI_MODEL: "gemini-2.5-pro" },
    files: {
      ".gemini/settings.json": {
        security: { auth: { selectedType: "gemini-api-key" } },
        privacy: { usageStatisticsEnabled: false },
      },
    },
  }),
  opencode: (url) => ({
    env: { OPENCODE_DISABLE_MODELS_FETCH: "1", OPENCODE_DISABLE_AUTOUPDATE: "1" },
    files: {
      ".config/opencode/opencode.json": {
        model: "mock/mock-1",
        provider: {
          mock: {
            npm: "@ai-sdk/openai-compatible",
            options: { baseURL: `${url}/v1`, apiKey: "dummy" },
            models: { "mock-1": {} },
          },
        },
      },
    },
  }),
  pi: (url) => ({
    env: { PI_OFFLINE: "1" },
    files: {
      ".pi/agent/models.json": {
        providers: { mock: { baseUrl: url, api: "anthropic-messages", apiKey: "dummy", models: [{ id: "mock-1" }] } },
      },
      ".pi/agent/settings.json": { defaultProvider: "mock", defaultModel: "mock-1", retry: { enabled: false } },
    },
  }),
};

/**
 * A throwaway git project (`spec` is makeProject's) with the real `tool` and Node on its PATH. The tool always starts
 * inside a network namespace that holds nothing but the mock, which plays `replies` (or what that function makes of
 * the project's folder) until the test ends.
 * `project.turns()` lists the model requests so far, each with `model`, `system`, `messages` and `tools`.
 */
export async function makeRealAiProject(tool, replies, spec = {}) {
  const project = makeProject(spec);
  const mock = await addRealAi(project, tool, replies);
  Object.assign(project.env, spec.env);
  fs.symlinkSync(installed("node"), join(project.bin, "node"));
  await project.sh("git init --quiet --initial-branch=main");
  return Object.assign(project, mock);
}

/** Puts one more real tool on the project's PATH, with a mock of its own, and returns its `turns` and `enterNetwork`. */
export async function addRealAi(project, tool, replies) {
  const work = scratchDir();
  const { pid, url } = await startMock(project, work, replies);
  const { env, files = {} } = SETUPS[tool](url);
  Object.assign(project.env, env, { SHELL: system("bash"), TMPDIR: work, XDG_RUNTIME_DIR: work });
  project.env.CLAUDE_CODE_TMPDIR = work;
  for (const [name, content] of Object.entries(files)) {
    fs.mkdirSync(dirname(join(project.home, name)), { recursive: true });
    fs.writeFileSync(join(project.home, name), typeof content === "string" ? content : JSON.stringify(content));
  }
  const enter = [
    system("nsenter"),
    `--target=${pid}`,
    "--net",
    ...(isRoot ? [] : ["--user", "--preserve-credentials"]),
  ];
  // Nothing in a sandbox can enter the namespace, so a test of that starts decree there, with `enterNetwork`.
  const enterNetwork = enter.map(shellWord).join(" ");
  const isInside = `[ "$(readlink /proc/self/ns/net)" = ${shellWord(fs.readlinkSync(`/proc/${pid}/ns/net`))} ]`;
  const start = `${shellWord(installed(tool))} "$@"`;
  project.program(tool, `if ${isInside}; then exec ${start}; fi; exec ${enterNetwork} ${start}`);
  const requests = () => fs.readFileSync(join(work, "requests.jsonl"), "utf8").split("\n").slice(0, -1);
  const turns = () =>
    requests()
      .map((line) => JSON.parse(line))
      .filter((request) => request.kind === "turn");
  return { turns, enterNetwork };
}

async function startMock(project, work, replies) {
  const [scenario, log, out] = ["scenario.json", "requests.jsonl", "mock.txt"].map((name) => join(work, name));
  fs.writeFileSync(scenario, JSON.stringify(typeof replies === "function" ? replies(project.dir) : replies));
  for (const file of [log, out]) fs.writeFileSync(file, "");
  const server = [installed("node"), join(repoRoot, "test/tools/mock-model/server.mjs"), scenario, "--log", log];
  const inside = `${system("ip")} link set lo up && echo $$ && exec ${server.map(shellWord).join(" ")}`;
  const isolate = `${system("unshare")} --net ${isRoot ? "" : "--map-root-user"}`;
  let failure: Error | undefined;
  project.sh(`cd / && exec ${isolate} bash -c ${shellWord(inside)} >${shellWord(out)}`).then(({ stderr }) => {
    failure = new Error(`the mock did not start in a network namespace: ${stderr}`);
  });
  const [, pid, url] = await waitFor(() => {
    if (failure) throw failure;
    return /^(\d+)\n(http.*)\n/.exec(fs.readFileSync(out, "utf8"));
  }, "the mock to start");
  return { pid, url };
}
