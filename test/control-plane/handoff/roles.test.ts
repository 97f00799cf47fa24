import fc from "fast-check";
import { expect, test } from "vitest";
import { nextHolders, rolesFor } from "../../../control-plane/features/handoff/roles.ts";
import { majorityOf } from "../../../protocol/quorum.ts";

const IDS = [..."abcdefg"];
const POLICIES = [
  ["primary", "primary"],
  ["primary", "any"],
  ["majority", "majority"],
  ["majority", "any"],
  ["all", "majority"],
  ["all", "any"],
];

const cases = fc.integer({ min: 1, max: 5 }).chain((replicas) => {
  const holders = fc.shuffledSubarray(IDS, { minLength: replicas, maxLength: replicas });
  const policy = fc.constantFrom(...POLICIES).map(([writes, reads]) => ({ writes, reads, replicas }));
  const away = fc.shuffledSubarray(IDS, { maxLength: 3 });
  return fc.record({ from: holders, target: holders, policy, away, named: fc.subarray(IDS) });
});

/** Checks the first step of each random move that may go ahead. */
function forAllSteps(check) {
  let steps = 0;
  const property = fc.property(cases, ({ from, target, policy, away, named }) => {
    const isAway = (id) => away.includes(id);
    const circumstances = { policy, isAtOnce: false, isAway, isAbandoned: (id) => named.includes(id) };
    const roles = rolesFor(from, nextHolders(from, target, circumstances), circumstances);
    if ("waitsFor" in roles)
      expect([roles.waitsFor.length > 0, roles.waitsFor.every(isAway)]).toEqual([true, true]);
    else {
      steps++;
      check({ ...roles, ...policy, target, named, isAway });
    }
  });
  fc.assert(property, { seed: 1, numRuns: 600 });
  expect(steps).toBeGreaterThan(200);
}

test("a step replaces one holder at most, and gets nearer to the target", () =>
  forAllSteps(({ from, to, target }) => {
    const lacking = (holders) => target.filter((id) => !holders.includes(id)).length;
    expect([new Set(to).size, lacking(to)]).toEqual([from.length, Math.max(0, lacking(from) - 1)]);
  }));

test("without consent, the sources are sure to have every acknowledged write", () =>
  forAllSteps(({ from, sources, absent, named, writes }) => {
    if (absent.some((id) => named.includes(id))) return;
    if (writes === "primary") expect(sources).toEqual([from[0]]);
    else expect(sources.length + majorityOf(from.length)).toBeGreaterThan(from.length);
  }));

test("a holder that could answer a read alone is done without only when it is named", () =>
  forAllSteps(({ from, absent, named, reads }) => {
    const alone = { primary: from.slice(0, 1), any: from, majority: [] }[reads];
    expect(absent.filter((id) => alone.includes(id) && !named.includes(id))).toEqual([]);
  }));

test("every newcomer copies, all that answer vote, and a missing vote makes older routers stale", () =>
  forAllSteps(({ from, to, receivers, voters, reseats, isAway }) => {
    const newcomers = to.filter((id) => !from.includes(id));
    expect(receivers).toEqual(expect.arrayContaining(newcomers));
    expect(voters.toSorted()).toEqual([...from.filter((id) => !isAway(id)), ...newcomers].sort());
    expect(reseats).toBe(from.some(isAway));
  }));
