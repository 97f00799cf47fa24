import { describe, expect, test } from "vitest";
import { Dice } from "../sim/random.ts";
import { violations } from "./consistency.ts";
import { History, WRITE_HEADER } from "./history.ts";

const routerError = (status, code) =>
  new Response(null, { status, headers: { "proxy-status": `ringway; error=any; details="${code}"` } });

/** A history of one key, with each answer given by the test. */
function record(options = {}) {
  const history = new History(() => 0, options);
  const write = (value, answer, ...traces) =>
    history.write(
      async (_, init) => {
        for (const stamp of traces) history.witness(init.headers[WRITE_HEADER], stamp);
        return answer;
      },
      "k",
      value,
    );
  return {
    history,
    write,
    acknowledged: (value, ...traces) => write(value, new Response(null, { status: 204 }), ...traces),
    failed: (value, ...traces) => write(value, routerError(504, "shard_timeout"), ...traces),
    read: (value, { stamp, isFinal } = {}) => {
      const init = { status: value === null ? 404 : 200, headers: stamp && { "ringway-stamp": stamp } };
      return history.read(async () => new Response(value, init), "k", isFinal);
    },
    faults: () => history.faults().map(({ fault }) => fault),
  };
}

describe("each guarantee", () => {
  const cases = {
    async "reads that follow the writes"({ acknowledged, read }) {
      await read(null);
      await acknowledged("1");
      await read("1");
      await acknowledged(null);
      await read(null);
    },
    async "a failed write that lands after a later one"({ acknowledged, failed, read }) {
      await failed("1");
      await acknowledged("2");
      await read("2");
      await read("1");
    },
    async "new, then old"({ acknowledged, failed, read }) {
      await acknowledged("1");
      await failed("2");
      await read("2");
      await read("1");
    },
    async "one failed delete that explains two losses"({ acknowledged, failed, read }) {
      await failed(null);
      for (const value of "12") {
        await acknowledged(value);
        await read(null);
      }
    },
    async "an overwritten value"({ acknowledged, read }) {
      await acknowledged("1");
      await acknowledged("2");
      await read("1");
    },
    async "a deleted value"({ acknowledged, read }) {
      await acknowledged("1");
      await acknowledged(null);
      await read("1");
    },
    async "a 404 at the end"({ acknowledged, read }) {
      await acknowledged("1");
      await read(null, { isFinal: true });
    },
    async "a value before its write"({ acknowledged, read }) {
      await read("1");
      await acknowledged("1");
    },
  };

  test.each([
    ["reads that follow the writes", [], [], []],
    ["a failed write that lands after a later one", [], [], []],
    ["new, then old", ["not linearizable"], [], []],
    ["one failed delete that explains two losses", ["not linearizable"], [], []],
    ["an overwritten value", ["stale read"], ["stale read"], []],
    ["a deleted value", ["deleted key returned"], ["deleted key returned"], []],
    ["a 404 at the end", ["lost write"], ["lost write"], ["lost write"]],
    ["a value before its write", ["value from nowhere"], ["value from nowhere"], ["value from nowhere"]],
  ])("judges %s", async (name, linearizable, fresh, eventual) => {
    for (const [guarantee, expected] of Object.entries({ linearizable, fresh, eventual })) {
      const run = record();
      run.history.guarantee = guarantee;
      await cases[name](run);
      expect(run.faults(), guarantee).toEqual(expected);
    }
  });
});

describe("a delete that was not acknowledged", () => {
  test("hides no lost write if the router says that it was not carried out", async () => {
    const { acknowledged, write, read, faults } = record();
    await acknowledged("1");
    await write(null, routerError(503, "key_moved"));
    await read(null);
    expect(faults()).toEqual(["stale read"]);
  });

  test.each([
    ["reached no shard", [], undefined, ["stale read"]],
    ["removed the record", [undefined], undefined, []],
    ["left the tombstone that was read", ["t1"], "t1", []],
    ["left a tombstone, and none was read", ["t1"], undefined, ["stale read"]],
    ["left a tombstone, and an older one was read", ["t1"], "t0", ["stale read"]],
  ])("is judged by what shards saw: it %s", async (_, traces, stamp, expected) => {
    const { acknowledged, failed, read, faults } = record({ isWitnessed: true });
    await acknowledged(null, "t0");
    await acknowledged("1");
    await failed(null, ...traces);
    await read(null, { stamp });
    expect(faults()).toEqual(expected);
  });
});

test("an older delete's tombstone does not pass for a newer one's", async () => {
  const { acknowledged, read, faults } = record({ isWitnessed: true });
  await acknowledged(null, "t0");
  await acknowledged(null, "t1");
  await read(null, { stamp: "t0" });
  expect(faults()).toEqual(["stale read"]);
});

test("the router's own 404 is an error, not an absent key", async () => {
  const { history, acknowledged, faults } = record();
  await acknowledged("1");
  expect(await history.read(async () => routerError(404, "no_route"), "k")).toBe(false);
  expect([history.errors.length, faults()]).toEqual([1, []]);
});

test("the search ends although any of 40 failed deletes could explain each 404", async () => {
  const { acknowledged, failed, read, faults } = record();
  for (let i = 0; i < 40; i++) await failed(null);
  for (let i = 0; i < 40; i++) {
    await acknowledged(`${i}`);
    await Promise.all([read(null), acknowledged(null)]);
  }
  expect(faults()).toEqual([]);
});

test("the search agrees with trying every order, on 3,000 random histories", () => {
  const verdicts = { true: 0, false: 0, onlyBySearch: 0 };
  for (let seed = 0; seed < 3_000; seed++) {
    const { writes, reads } = randomHistory(new Dice(seed));
    const found = [...violations(writes, reads).values()];
    expect(found.length === 0, `seed ${seed}`).toBe(hasOrder([...writes, ...reads]));
    verdicts[found.length === 0]++;
    if (found.length > 0 && found.every((each) => each === "not linearizable")) verdicts.onlyBySearch++;
  }
  expect(Math.min(...Object.values(verdicts))).toBeGreaterThan(100);
});

function randomHistory(dice) {
  const during = (longest) => {
    const start = dice.fraction();
    return { start, end: start + dice.fraction() * longest };
  };
  const writes = [{ value: null, start: -2, end: -1 }];
  for (let n = dice.between(1, 4); n > 0; n--)
    writes.push({
      value: dice.chance(0.4) ? null : `${n}`,
      ...during(0.8),
      ...(dice.chance(0.3) && { end: Infinity }),
    });
  const reads = Array.from({ length: dice.between(2, 5) }, () => {
    const span = during(0.2);
    const { value } = dice.pick(writes.filter(({ start }) => start < span.end).slice(-3));
    return {
      value,
      ...span,
      guarantee: "linearizable",
      sources: writes.filter((write) => write.value === value),
    };
  });
  return { writes, reads };
}

/** The definition: some order respects real time, and has each read follow one of its sources. */
function hasOrder(left, last) {
  if (left.every(({ end }) => end === Infinity)) return true;
  return left.some((next) => {
    if (left.some(({ end }) => end < next.start)) return false;
    const rest = left.filter((other) => other !== next);
    return next.sources ? next.sources.includes(last) && hasOrder(rest, last) : hasOrder(rest, next);
  });
}
