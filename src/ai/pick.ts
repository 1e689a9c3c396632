// A stream comes from another program, in any version of it, so each field is read without trusting its shape.

/** The value at a dotted path. */
export function pick(value: unknown, path: string): unknown {
  return path.split(".").reduce((inner, key) => (inner as Record<string, unknown> | null | undefined)?.[key], value);
}

/** Empty if there is no text at the path. */
export function textAt(value: unknown, path: string): string {
  const found = pick(value, path);
  return typeof found === "string" ? found : "";
}

export function numberAt(value: unknown, path: string): number | undefined {
  const found = pick(value, path);
  return typeof found === "number" && found >= 0 && found < 1e15 ? found : undefined;
}

export function sumAt(value: unknown, ...paths: string[]): number {
  return paths.reduce((sum, path) => sum + (numberAt(value, path) ?? 0), 0);
}

/** The items of a list, or the values of an object. */
export function itemsAt(value: unknown, path: string): unknown[] {
  const found = pick(value, path);
  return typeof found === "object" && found !== null ? Object.values(found) : [];
}

/** Epoch seconds, as milliseconds. */
export function instantAt(value: unknown, path: string): number | undefined {
  const seconds = numberAt(value, path);
  return seconds && seconds < 1e11 ? seconds * 1000 : undefined;
}
