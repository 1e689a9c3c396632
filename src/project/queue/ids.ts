/** A run's id is `<chain>-<seq>`, unless its message states another. */
export interface Identity {
  id: string;
  chain: string;
  seq: number;
}

/** Splits an id of decree's own form, `D0001-0930-name-2`. */
export function parseId(id: string): Identity | undefined {
  const [, chain, seq] = /^(D\d{4,}-\d{4}-.+)-(\d{1,9})$/s.exec(id) ?? [];
  return chain === undefined ? undefined : { id, chain, seq: Number(seq) };
}

export function chainOf(id: string): string {
  return id.replace(/-\d+$/, "");
}

/** Task ids are the same whatever their letter case and leading zeros. */
export function plainTaskId(id: string): string {
  return id.toLowerCase().replace(/(?<!\d)0+(?=\d)/g, "");
}

export function sameTask(id: string | undefined, word: string): boolean {
  return id !== undefined && plainTaskId(id) === plainTaskId(word);
}
