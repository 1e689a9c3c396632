/** The variables that scripts can rely on. The manual and the routine prompt are filled from it. */
export const VARIABLES: [name: string, meaning: string][] = [
  ["message_file", "The message, in its run folder"],
  ["message_dir", "The run folder, for anything worth keeping"],
  ["message_id", "The run's id: its chain, a dash and its seq"],
  ["chain", "The id that a message shares with its follow-ups"],
  ["seq", "The run's number in its chain, from 0"],
  ["DECREE_PROJECT_ROOT", "The project's folder, in the run's worktree if it has one"],
  ["DECREE_CHECKOUT", "The real project's folder, which holds .decree/"],
  ["DECREE_RUN_DIR", "The run folder"],
  ["DECREE_CHAIN_DIR", "A folder that all the steps of a chain share"],
  ["DECREE_TRIGGER", "inbox, chain, cron:NAME or agent:NAME"],
  ["DECREE_ROUTINE", "The routine's name"],
  ["DECREE_MIGRATION", "The file name of the migration that began the chain"],
  ["DECREE_PARENT_DIR", "In a follow-up, its parent's run folder"],
  ["DECREE_ATTEMPT", "The attempt, counted from 1"],
  ["DECREE_MAX_RETRIES", "The total number of attempts"],
  ["DECREE_MAX_ATTEMPTS", "The same number"],
  ["DECREE_CHECK", "The check in force, if any"],
  ["DECREE_DEADLINE", "When a time budget ends, in ms since 1970"],
  ["DECREE_PREVIOUS_LOG", "The path of the last failed attempt's log"],
  ["DECREE_PREVIOUS_FAILURE", "Why that attempt failed, on one line"],
  ["DECREE_PREVIOUS_SESSION_ID", "After a wait, the AI session to resume, if known"],
  ["DECREE_PARALLEL", "true under an agent that works in parallel"],
  ["DECREE_TURN", "A token that changes if the run lets go of its lock"],
  ["DECREE_HOOK", "In a hook, which one it is, such as afterEach"],
  ["DECREE_ROUTINE_EXIT_CODE", "After an attempt, its exit code: 0 for success"],
  ["DECREE_FINAL_ATTEMPT", "In afterEach, true on the last allowed attempt"],
  ["DECREE_PRE_CHECK", "true when the script is only asked if it is ready"],
];

/** What decree's processes tell each other. `DECREE_LINEAGE` is not here, because a child adds to the inherited one. */
export const PRIVATE_VARIABLES: string[] = [
  "DECREE_RUNNER_PID",
  "DECREE_JOURNAL",
  "DECREE_PREVIOUS_PROMPT_SUM",
  "DECREE_AI_OPTIONS",
  "DECREE_AI_CALL",
  "DECREE_ENV_FILES",
];

/** Cleared from an inherited environment, where they would describe some other run, or an outer claude session. */
export const OWN_VARIABLES: string[] = [...VARIABLES.map(([name]) => name), ...PRIVATE_VARIABLES, "CLAUDECODE"];
