import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { keyOn, keysOn, pass, ringOf, startIsolate } from "./in-node.ts";
import { snapshotOf } from "./snapshot.ts";

beforeEach(() => void vi.useFakeTimers({ toFake: ["Date"] }));
afterEach(() => void vi.useRealTimers());

describe("ejection", () => {
  test("is for one path alone, until another fails too", async () => {
    const spec = ringOf("ab", { key: ["{header:x-user}"] });
    const users = keysOn(spec, "a");
    const isolate = startIsolate(await snapshotOf({ r: spec }));
    const reachesA = async (path: string) => {
      const before = isolate.callsTo("a");
      await isolate.call(path, { headers: { "x-user": users.pop() } });
      return isolate.callsTo("a") > before;
    };
    isolate.failing("a");
    for (let i = 0; i < 5; i++) expect(await reachesA("/bad")).toBe(true);
    expect([await reachesA("/bad"), await reachesA("/other"), await reachesA("/third")]).toEqual([
      false,
      true,
      false,
    ]);
  });

  test("comes after five failures, with one request let through after each growing pause", async () => {
    const spec = ringOf("ab");
    const key = keyOn(spec, "a");
    const isolate = startIsolate(await snapshotOf({ r: spec }));
    isolate.failing("a");
    const callsAfter = async (ms: number) => {
      pass(ms);
      for (let i = 0; i < 10; i++) expect(await isolate.call(key)).toBe("b");
      return isolate.callsTo("a");
    };
    const counts = [];
    for (const ms of [0, 999, 1, 1_999, 1, 3_999, 1]) counts.push(await callsAfter(ms));
    expect(counts).toEqual([5, 5, 6, 6, 7, 7, 8]);
    isolate.failing("");
    pass(8_000);
    expect([await isolate.call(key), await isolate.call(key)]).toEqual(["a", "a"]);
  });

  test.each([{}, { key: ["{header:absent}"] }])(
    "is for one key or path, until three fail in a row (%#)",
    async (rules) => {
      const spec = ringOf("ab", rules);
      const [first, second, third, other] = keysOn(ringOf("ab"), "a");
      const isolate = startIsolate(await snapshotOf({ r: spec }));
      const reachesA = async (path: string) => {
        const before = isolate.callsTo("a");
        for (let i = 0; i < 100; i++) await isolate.call(path);
        return isolate.callsTo("a") - before;
      };
      isolate.failing("a");
      expect([await reachesA(first), await reachesA(second)]).toEqual([5, 5]);
      expect([await reachesA(third), await reachesA(other)]).toEqual([1, 0]);
    },
  );

  test("of one key outlasts the shard's answers to others, and ends with an answer to that key", async () => {
    const spec = ringOf("ab");
    const [poisoned, other] = keysOn(spec, "a");
    const isolate = startIsolate(await snapshotOf({ r: spec }));
    for (let i = 0; i < 8; i++) {
      isolate.failing("a");
      await isolate.call(poisoned);
      isolate.failing("");
      expect(await isolate.call(other)).toBe("a");
    }
    expect([isolate.callsTo("a"), await isolate.call(poisoned)]).toEqual([5 + 8, "b"]);
    pass(1_000);
    expect([await isolate.call(poisoned), await isolate.call(poisoned)]).toEqual(["a", "a"]);
  });

  test.each([
    [true, 5],
    [false, 10],
  ])("with ejectOnTimeout %s, a slow shard gets %i of 10", async (ejectOnTimeout, calls) => {
    const spec = ringOf("ab", { retry: { ejectOnTimeout } });
    const isolate = startIsolate(await snapshotOf({ r: spec }));
    isolate.failing("a", 524);
    for (let i = 0; i < 10; i++) await isolate.call(keyOn(spec, "a"));
    expect(isolate.callsTo("a")).toBe(calls);
  });
});

describe("the retry budget", () => {
  const burst = (isolate: ReturnType<typeof startIsolate>) =>
    Promise.all(Array.from({ length: 1000 }, (_, i) => isolate.call(`/${i}`)));

  test("holds back retries when the whole fleet is slow", async () => {
    const isolate = startIsolate(await snapshotOf({ r: ringOf("abcdefghij") }));
    await isolate.call();
    isolate.failing("abcdefghij", 524);
    await burst(isolate);
    expect(isolate.shard.mock.calls.length).toBeLessThan(1150);
  });

  test("holds back one key that fails everywhere, and keeps no other key from failing over", async () => {
    const spec = ringOf("abc");
    const isolate = startIsolate(await snapshotOf({ r: spec }));
    isolate.failing("abc", 520);
    for (let i = 0; i < 100; i++) await isolate.call("/poisoned");
    expect(isolate.shard.mock.calls.length).toBeLessThan(140);
    isolate.failing("a");
    const answers = await Promise.all(keysOn(spec, "a").map((key) => isolate.call(key)));
    expect(new Set(answers)).toEqual(new Set("bc"));
  });

  test.each([
    ["ab", "a"],
    ["abcdefghij", "ab"],
  ])("lets a whole burst fail over, in %s without %s", async (ids, dead) => {
    const isolate = startIsolate(await snapshotOf({ r: ringOf(ids) }));
    await isolate.call();
    isolate.failing(dead, 524);
    expect((await burst(isolate)).filter((answer) => answer.length > 1)).toEqual([]);
  });
});
