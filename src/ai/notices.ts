// Reads what AI tools say when they cannot go on. `classify` tells the kind by its `wording`, `reset-time` the time.
// A routine's own output may be anything, so `direct-call` also asks `tool-voice` whether it was a tool that said it.
export type { Notice } from "./notices/classify.ts";

type Classify = typeof import("./notices/classify.ts");
type DirectCall = typeof import("./notices/direct-call.ts");

// On demand: building their patterns takes time that a call which goes well need not spend.
export const readNotice: Classify["readNotice"] = (...args) =>
  (require("./notices/classify.ts") as Classify).readNotice(...args);
export const readDirectCall: DirectCall["readDirectCall"] = (...args) =>
  (require("./notices/direct-call.ts") as DirectCall).readDirectCall(...args);
