import { afterAll, afterEach, setDefaultTimeout } from "bun:test";
import { compile } from "../../scripts/compile.ts";
import { endStartedProcesses, removeScratch } from "./project.ts";

// Every test runs against the binary as it would ship.
compile();
setDefaultTimeout(60_000);
afterEach(endStartedProcesses);
afterAll(removeScratch);
