/** What a job is. Its source decides that, and no header field can. */
export type Origin =
  | ({ kind: "migration" } & MigrationRef)
  /** `migration` is the one that began the chain. */
  | { kind: "follow-up"; parent: string; depth: number; migration?: MigrationRef }
  | { kind: "task"; agent: string; task: string }
  | { kind: "cron"; name: string }
  | { kind: "message" };

export interface MigrationRef {
  name: string;
  /** The hash of the text that ran. The Rust decree kept none. */
  sum?: string;
}
