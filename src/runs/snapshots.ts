/** What a run has changed in its workspace: two git trees, and the paths from the project's root that differ. */
export interface Changes {
  from: string;
  to: string;
  files: string[];
}

/** What the checkout must remember of a run's snapshots. */
export interface Snapshots {
  changes?: Changes;
}
