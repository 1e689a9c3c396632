import { isTerminal } from "../terminal.ts";

interface Keyboard {
  /** Starts or stops reading single keys, and says whether they are being read now. */
  listen(on: boolean): boolean;
}

export const CTRL_C = "\x03";
export const CTRL_Z = "\x1a";

/** While it listens the terminal sends no signals: Ctrl-C and Ctrl-Z arrive as keys. */
export function openKeyboard(onKey: (key: string) => void): Keyboard {
  if (!isTerminal(0)) return { listen: () => false };
  let listening = false;
  const onData = (data: Buffer): void => {
    // Function keys end in letters too: F1 is ESC O P, and F2 is ESC O Q.
    const [typed = ""] = data.toString().split("\x1b");
    for (const key of typed) onKey(key.toLowerCase());
  };
  // A terminal that has hung up refuses every call, and the hang-up signal deals with that.
  process.stdin.on("error", () => {});
  return {
    listen(on) {
      if (on === listening) return on;
      listening = on;
      process.stdin.setRawMode(on);
      if (on) process.stdin.on("data", onData).resume();
      else process.stdin.off("data", onData).pause();
      return on;
    },
  };
}
