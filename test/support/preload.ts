import { afterAll, afterEach } from "bun:test";
import { compileIfStale } from "../../scripts/compile.ts";
import { endStartedProcesses, removeScratch } from "./project.ts";

// Every test runs against the binary as it would ship. For parallel workers, `npm test` has compiled it already.
if (!process.env.BUN_TEST_WORKER_ID) compileIfStale();
afterEach(endStartedProcesses);
afterAll(removeScratch);
