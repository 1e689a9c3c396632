export { hasChangedSince } from "./edits.ts";
