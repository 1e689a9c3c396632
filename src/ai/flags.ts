const isFlag = (arg: string, names: string[]): boolean => names.includes(arg.split("=")[0] ?? "");

export function hasFlag(args: string[], ...names: string[]): boolean {
  return args.some((arg) => isFlag(arg, names));
}

/** Leaves out the flags that take a value, with it, and the switches. */
export function withoutFlags(args: string[], valued: string[], switches: string[]): string[] {
  return args.filter((arg, at) => !isFlag(arg, [...valued, ...switches]) && !valued.includes(args[at - 1] ?? ""));
}
