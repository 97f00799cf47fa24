import fc from "fast-check";
import { expect, test } from "vitest";
import { firstStampAt, Stamps } from "../../protocol/stamp.ts";

const NOW = Date.UTC(2030, 0, 1);
const at = (now: number, random = 0.5) => new Stamps({ now: () => now, random: () => random });
const time = fc.integer({ min: NOW - 3, max: NOW + 3 });
const fraction = fc.double({ min: 0, max: 1, maxExcluded: true, noNaN: true });

/** Ours, ours at the end of their millisecond, and whatever a shard may have had before. */
const held = fc.oneof(
  fc.tuple(time, fc.constantFrom("0000", "9998", "9999")).map(([ms, count]) => `${ms}-${count}-ffffffff`),
  fc.constantFrom(
    "",
    "1",
    "z",
    "9999999999999-9999-ffffffff",
    "z-9999-00000000",
    `${NOW}`,
    `${NOW}-`,
    `${NOW}.5`,
  ),
  fc.string(),
);

test("a stamp is above the one held, whatever that is and whatever the clock does", () => {
  const property = fc.property(fc.array(fc.tuple(time, fraction, held), { minLength: 1 }), (steps) => {
    let [now, random, last] = [0, 0, ""];
    const stamps = new Stamps({ now: () => now, random: () => random });
    for (const step of steps) {
      [now, random] = step;
      const stamp = stamps.next(step[2]);
      expect([stamp > step[2], stamps.next(stamp) > stamp]).toEqual([true, true]);
      const own = stamps.next();
      expect(own > last).toBe(true);
      last = own;
    }
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test("two writers that have learnt the same stamp make different ones", () => {
  const property = fc.property(held, (stamp) => at(NOW, 0.25).next(stamp) !== at(NOW, 0.75).next(stamp));
  expect(fc.check(property, { seed: 1 }).failed).toBe(false);
});

test("rewriting a record 5,000 times in a millisecond does not run ahead of the clock", () => {
  const stamps = at(NOW);
  let stamp = "";
  for (let i = 0; i < 5_000; i++) stamp = stamps.next(stamp);
  expect(stamp < at(NOW + 1).next()).toBe(true);
});

test("one key's early stamp is not passed on to others", () => {
  const stamps = at(NOW);
  stamps.next(at(NOW + 3_600_000).next());
  expect(stamps.next() < firstStampAt(NOW + 1)).toBe(true);
});

test("the first stamp of a millisecond parts those before it from the rest", () => {
  expect([at(NOW - 1, 0.999).next() < firstStampAt(NOW), at(NOW, 0).next() >= firstStampAt(NOW)]).toEqual([
    true,
    true,
  ]);
});
