import fc from "fast-check";
import { expect, test } from "vitest";
import { CHANGES_MAX, ChangeLog } from "../../origin/transfer/change-log.ts";

const write = (key: string, ids: string[]) => ({
  hash: 1,
  key,
  isWrite: true,
  startedAt: 0,
  changed: new Set(ids),
});
const numbers = (count: number) => Array.from({ length: count }, (_, i) => `${i}`);

test("a receiver hears of each record after its last change, though answers are lost or pages full", () => {
  const writes = fc.record({ key: fc.constantFrom("j", "k"), count: fc.constantFrom(0, 1, 2, 600) });
  const property = fc.property(fc.array(fc.oneof(writes, fc.constantFrom("read", "lost"))), (steps) => {
    const [log, unheard] = [new ChangeLog(), new Set()];
    let seen = 0;
    const read = () => {
      const page = log.since(seen);
      expect(page.spans.filter(({ key, id }) => !unheard.delete(`${key} ${id}`))).toEqual([]);
      expect([page.more, page.overflowed]).toEqual([unheard.size > 0, false]);
      seen = page.seen;
    };
    for (const step of steps) {
      if (step === "read") read();
      else if (step === "lost") log.since(seen);
      else {
        log.add(write(step.key, numbers(step.count)));
        for (const id of step.count > 0 ? numbers(step.count) : [undefined]) unheard.add(`${step.key} ${id}`);
      }
      expect(log.hasNothingAfter(seen)).toBe(unheard.size === 0);
    }
    while (unheard.size > 0) read();
  });
  fc.assert(property, { seed: 1, numRuns: 60 });
});

test("an overflow is told until the receiver has seen it, and later changes are listed", () => {
  const log = new ChangeLog();
  log.add(write("k", numbers(CHANGES_MAX + 1)));
  log.since(0);
  const page = log.since(0);
  expect(page).toMatchObject({ overflowed: true, spans: [{ id: `${CHANGES_MAX}` }], more: false });
  expect(log.since(page.seen)).toMatchObject({ overflowed: false, spans: [] });
});
