export type { Notice } from "./notices/classify.ts";
export { readNotice } from "./notices/classify.ts";
export { readDirectCall } from "./notices/direct-call.ts";
