import { fieldText, type Message } from "../project/messages/message.ts";
import { CHAIN_MIGRATION, DEPTH, PARENT } from "../project/queue/inbox.ts";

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

/** The migration that a job is, or whose chain it is part of. */
export function migrationOf(origin: Origin): MigrationRef | undefined {
  if (origin.kind === "migration") return { name: origin.name, sum: origin.sum };
  return origin.kind === "follow-up" ? origin.migration : undefined;
}

/** The header fields that tell a routine where its message came from. They replace whatever the message claimed. */
export function originFields(origin: Origin, message: Message): Record<string, string | undefined> {
  const none = { migration: undefined, [PARENT]: undefined, [DEPTH]: undefined, [CHAIN_MIGRATION]: undefined };
  switch (origin.kind) {
    case "migration":
      return { ...none, trigger: "inbox", migration: origin.name };
    case "follow-up": {
      const { parent, depth, migration } = origin;
      return { ...none, trigger: "chain", [PARENT]: parent, [DEPTH]: `${depth}`, [CHAIN_MIGRATION]: migration?.name };
    }
    case "task":
      return { ...none, trigger: `agent:${origin.agent}`, task: origin.task };
    case "cron":
      return { ...none, trigger: `cron:${origin.name}` };
    case "message":
      return { ...none, trigger: fieldText(message, "trigger")?.replace(/^agent:.*/s, "inbox") ?? "inbox" };
  }
}

/** Reads `originFields` back. Only for a header that decree wrote, in this release or an earlier one. */
export function originInHeader(message: Message, sum?: string): Origin {
  const [name, parent, task, trigger = ""] = ["migration", PARENT, "task", "trigger"].map((key) =>
    fieldText(message, key),
  );
  if (name) return { kind: "migration", name, sum };
  if (parent) {
    const first = fieldText(message, CHAIN_MIGRATION);
    const depth = Number(fieldText(message, DEPTH)) || 0;
    return { kind: "follow-up", parent, depth, migration: first ? { name: first } : undefined };
  }
  const [, kind, source = ""] = /^(agent|cron):(.+)$/s.exec(trigger) ?? [];
  if (kind === "agent" && task) return { kind: "task", agent: source, task };
  return kind === "cron" ? { kind: "cron", name: source } : { kind: "message" };
}
