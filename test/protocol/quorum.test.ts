import fc from "fast-check";
import { expect, test } from "vitest";
import { isSettled, majorityOf, Quorum, stampOf, whyNoFanOut } from "../../protocol/quorum.ts";

const vote = (shard: string, status: number, stamp = "", isQuorum = false) => ({
  shard,
  isQuorum,
  response: new Response(null, { status, headers: stamp ? { "ringway-stamp": stamp } : {} }),
});

function counted(method: string, needed: number, votes) {
  const quorum = new Quorum(method, needed);
  for (const one of votes) quorum.add(one);
  return quorum;
}

const answers = (statuses: number[]) =>
  fc.array(
    fc.tuple(fc.constantFrom(..."abcde"), fc.constantFrom(...statuses), fc.constantFrom("", "1", "2")),
  );
const needed = fc.integer({ min: 1, max: 4 });
const SEEDED = { seed: 1, numRuns: 300 };

test("any two majorities overlap, and no smaller number does", () => {
  expect([1, 2, 3, 4, 5].map(majorityOf)).toEqual([1, 2, 2, 3, 3]);
});

test("a write wins exactly when enough different shards have taken it, and is refused only if none has", () => {
  const property = fc.property(answers([204, 404, 409, 421, 500]), needed, (list, needed) => {
    const quorum = counted(
      "PUT",
      needed,
      list.map((answer) => vote(...answer)),
    );
    const copies = new Set(list.filter(([, status]) => status === 204).map(([shard]) => shard)).size;
    expect(quorum.winner?.response.status).toBe(copies >= needed ? 204 : undefined);
    expect(copies > 0 ? [undefined] : [undefined, 404, 409]).toContain(quorum.refusal?.response.status);
  });
  fc.assert(property, SEEDED);
});

test("a read gives the newest answer, and is agreed only if enough shards have that one", () => {
  const property = fc.property(answers([200, 404, 503]), needed, (list, needed) => {
    const quorum = counted(
      "GET",
      needed,
      list.map((answer) => vote(...answer)),
    );
    const good = list.filter(([, status]) => status !== 503);
    const stamps = [...new Map(good.toReversed().map(([shard, , stamp]) => [shard, stamp])).values()].sort();
    const newest = stamps.length >= needed ? stamps.at(-1) : undefined;
    expect(quorum.winner && stampOf(quorum.winner)).toBe(newest);
    expect(quorum.isAgreed).toBe(stamps.filter((stamp) => stamp === newest).length >= needed);
  });
  fc.assert(property, SEEDED);
});

test("with no stamps, a holder that found the key beats one that did not, in either order", () => {
  for (const statuses of [
    [404, 200],
    [200, 404],
  ]) {
    const votes = statuses.map((status, i) => vote(`${i}`, status));
    expect(counted("GET", 2, votes).winner.response.status).toBe(200);
  }
});

test("a refusal needs enough alike, and being busy is none", () => {
  const refusal = (...statuses) =>
    counted(
      "PUT",
      2,
      statuses.map((status, i) => vote(`${i}`, status)),
    ).refusal?.response.status;
  expect([refusal(403, 500, 403), refusal(403, 409, 500), refusal(429, 429, 429)]).toEqual([
    403,
    undefined,
    undefined,
  ]);
});

test("a delete of what a holder lacks counts, and a holder that gathered a quorum is one", () => {
  expect(counted("DELETE", 2, [vote("a", 404), vote("b", 204)]).winner.response.status).toBe(204);
  expect(counted("GET", 2, [vote("a", 200, "2"), vote("b", 200, "1", true)]).winner.shard).toBe("b");
});

test("the answer to a write-back stands only if it is as new as what was seen", () => {
  const settled = [vote("a", 200, "1"), vote("a", 503, "3"), vote("a", 200, "2"), vote("a", 404, "3")];
  expect(settled.map((answer) => isSettled(answer, vote("a", 200, "2")))).toEqual([false, false, true, true]);
});

test("a range of a value is no whole write", () => {
  expect(whyNoFanOut({ method: "PUT", headers: new Headers({ "content-range": "bytes 0-1/9" }) })).toBe(
    "partial_write",
  );
});
