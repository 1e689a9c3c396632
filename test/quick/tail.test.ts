import { expect, test } from "bun:test";
import fc from "fast-check";
import { keepTail } from "../../src/os/tail.ts";

test("a tail is exactly the last bytes, however they arrive", () => {
  const chunks = fc.array(fc.string({ maxLength: 4 }), { maxLength: 900, size: "max" });
  fc.assert(
    fc.property(fc.integer({ min: 1, max: 1500 }), chunks, (limit, texts) => {
      const tail = keepTail(limit);
      for (const text of texts) tail.add(Buffer.from(text));
      expect(tail.text()).toBe(texts.join("").slice(-limit));
    }),
    { seed: 5, numRuns: 100 },
  );
});
