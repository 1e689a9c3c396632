/** What a run has changed in its workspace: two git trees, and the paths from the project's root that differ. */
export interface Changes {
  from: string;
  to: string;
  files: string[];
}

/** What the checkout must remember of a run's snapshots. */
export interface Snapshots {
  changes?: Changes;
  /** The number of the file, in the run's private folder, that has its change log. Absent before the baseline. */
  revision?: number;
  /** The device and inode of each file that the runner's own output goes to. */
  outputs?: string[];
  /** Whether a snapshot has ever failed, and whether the latest did. */
  failed?: "earlier" | "last";
}
