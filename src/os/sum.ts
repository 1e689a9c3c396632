/** A short checksum that is the same in every release. */
export function shortSum(text: string): string {
  return new Bun.CryptoHasher("sha256").update(text).digest("hex").slice(0, 16);
}
