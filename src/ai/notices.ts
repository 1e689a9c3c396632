// Reads what AI tools say when they cannot go on. `classify` tells the kind from the `wording`, and `reset/` the time.
// A routine's own output may be anything, so `direct-call` also asks `tool-voice` whether it was a tool that said it.
export type { Notice } from "./notices/classify.ts";
export { readNotice } from "./notices/classify.ts";
export { readDirectCall } from "./notices/direct-call.ts";
