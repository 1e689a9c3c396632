import { afterAll, afterEach } from "bun:test";
import { compile } from "../../scripts/compile.ts";
import { endStartedProcesses, removeScratch } from "./project.ts";

// Every test runs against the binary as it would ship.
compile();
afterEach(endStartedProcesses);
afterAll(removeScratch);
