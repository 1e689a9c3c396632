import { mkdtempSync, readdirSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { compile } from "./compile.ts";

/** Runs the demo example in a folder of its own, which is left there to look at. */
function demo(): void {
  const binary = compile();
  const cwd = mkdtempSync(join(tmpdir(), "decree-demo-"));
  const decree = (args: string[], stdout: "inherit" | "ignore" = "inherit"): void => {
    console.log(`\n$ decree ${args.join(" ")}`);
    const { exitCode } = Bun.spawnSync([binary, ...args], { cwd, stdio: ["ignore", stdout, "inherit"] });
    if (exitCode !== 0) process.exit(exitCode || 1);
  };
  console.log("Three migrations build a small website. The last one fails its check, and its retry passes.");
  decree(["init", "--example", "demo"], "ignore");
  decree(["process"]);
  decree(["status"]);
  console.log(`\nThe project is in ${cwd}`);
  console.log(`Its public/ folder now holds ${readdirSync(join(cwd, "public")).sort().join(", ")}`);
}

demo();
