import type { Problem } from "../os/user-error.ts";
import type { Failure } from "../runs/state.ts";
import type { Attempt } from "./gate.ts";

/** A changed old test or definition of the check that must be allowed. `reason` goes on from its path. */
export type Question = { path: string; reason: string };

/** An attempt with what its gates have gathered for the review, and the means to have it reviewed. */
export interface ReviewedAttempt extends Attempt {
  /** The end of what the passing check printed. */
  checkOutput?: string;
  inQuestion?: Question[];
  /** Makes one read-only AI call. `failure` says why it came to no answer. */
  askReviewer(prompt: string): Promise<{ answer: string; failure?: string }>;
  note(text: string): void;
  /** Stops decree for something that says nothing about the work, and so costs no attempt. */
  stop(problem: Problem): never;
}

export type ReviewGate = (attempt: ReviewedAttempt) => Promise<Failure | undefined>;

/** An earlier attempt's edits may still be there, even if this one called no AI. */
export const hasEdited = ({ state }: Attempt): boolean => state.calls.some((call) => !call.read_only);
