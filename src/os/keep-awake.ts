/** Keeps the machine from sleeping until the returned function is called. Does nothing where no tool for it exists. */
export function keepAwake(reason: string): () => void {
  const inhibitors = [
    ["caffeinate", "-i"],
    ["systemd-inhibit", "--what=idle:sleep", "--who=decree", `--why=${reason}`],
  ];
  const argv = inhibitors.find(([program = ""]) => Bun.which(program));
  if (!argv) return () => {};
  try {
    // Both hold for as long as their command runs, and `cat` ends when our end of its stdin closes, even by kill -9.
    const child = Bun.spawn([...argv, "cat"], { stdio: ["pipe", "ignore", "ignore"], detached: true });
    child.unref();
    return () => void child.stdin.end();
  } catch {
    return () => {}; // The work matters more than staying awake for it.
  }
}
