import { isInForeground } from "../../os/signals.ts";
import { SECOND } from "../../os/time.ts";
import type { RunEvent } from "../../runner/events.ts";
import type { Runner } from "../../runner/runner.ts";
import { CTRL_C, isTerminal } from "../terminal.ts";
import { applyEvent, type FooterState, footerRows } from "./footer.ts";
import { openScreen } from "./screen.ts";

export type LiveView = ReturnType<typeof startLiveView>;

/** Takes over the terminal on stdout, for as long as this process is in the foreground. */
export function startLiveView(runner: Pick<Runner, "held" | "quit">, signals: AbortController) {
  const state: FooterState = { startedAt: Date.now(), done: 0, dead: 0 };
  let visible = false;
  let keys = false;
  const screen = openScreen((width, height) => (visible ? footerRows(state, { width, height, keys }, Date.now()) : []));
  const readKeys = openKeyboard((key) => {
    if (key === CTRL_C) signals.abort("SIGINT");
    else if (key === CTRL_Z) suspend();
    else if (key === "p") runner.held = !runner.held;
    else if (key === "q") runner.quit.abort();
    state.held = runner.held;
    state.quitting = runner.quit.signal.aborted;
    screen.drawSoon();
  });

  const refresh = (): void => {
    visible = isInForeground(1);
    keys = readKeys(visible);
    screen.drawSoon();
  };
  const giveBack = (): void => {
    visible = false;
    screen.finish();
    readKeys(false);
  };
  const suspend = (): void => {
    giveBack();
    // With no handler this stops the whole job, as the terminal would have, and returns after `fg` or `bg`.
    process.off("SIGTSTP", suspend);
    process.kill(0, "SIGTSTP");
    process.on("SIGTSTP", suspend);
  };
  /** Removes the footer and gives the terminal back. */
  const close = (): void => {
    clearInterval(ticker);
    process.off("exit", close).off("SIGTSTP", suspend).off("SIGCONT", refresh);
    process.stdout.off("resize", screen.draw);
    giveBack();
  };

  // Besides moving the clocks, this notices `fg`, which sends no signal to a job that is running.
  const ticker = setInterval(refresh, SECOND);
  process.on("exit", close).on("SIGTSTP", suspend).on("SIGCONT", refresh);
  process.stdout.on("resize", screen.draw);
  refresh();
  return {
    /** Updates the footer. */
    show(event: RunEvent): void {
      if (event.type === "output") return;
      applyEvent(state, event, Date.now());
      screen.drawSoon();
    },
    /** Scrolls decree's own text, or a child's bytes, above the footer. */
    write: screen.write,
    close,
  };
}

const CTRL_Z = "\x1a";

/**
 * Returns a function that starts or stops reading single keys, and says whether they are being read now. While they
 * are, the terminal sends no signals: Ctrl-C and Ctrl-Z arrive as keys.
 */
function openKeyboard(onKey: (key: string) => void): (on: boolean) => boolean {
  if (!isTerminal(0)) return () => false;
  let listening = false;
  const onData = (data: Buffer): void => {
    // Function keys end in letters too: F1 is ESC O P, and F2 is ESC O Q.
    const [typed = ""] = data.toString().split("\x1b");
    for (const key of typed) onKey(key.toLowerCase());
  };
  // A terminal that has hung up refuses every call, and the hang-up signal deals with that.
  process.stdin.on("error", () => {});
  return (on) => {
    if (on === listening) return on;
    listening = on;
    process.stdin.setRawMode(on);
    if (on) process.stdin.on("data", onData).resume();
    else process.stdin.off("data", onData).pause();
    return on;
  };
}
