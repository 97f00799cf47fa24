// Users' data lies where these say. A change to any of them is a breaking change.
import { expect, test } from "vitest";
import { sha256Hex } from "../../../ring/digest.ts";
import { probe } from "../../../ring/probe.ts";
import { churn, fleet, ringOf } from "../../support/placement/fleets.ts";

const KEYS = ["a", "tenant-42", "/images/logo.png", "Zürich", "東京", "🙂"];
const placements = (ring) => KEYS.map((key) => `${key}: ${ring.holders(key).map(({ id }) => id)}`);
const digest = async ({ table }) => (await sha256Hex(table.cells.join())).slice(0, 16);

test("keys on a first table", () => {
  expect(placements(ringOf(fleet(10)))).toMatchInlineSnapshot(`
    [
      "a: s1",
      "tenant-42: s3",
      "/images/logo.png: s1",
      "Zürich: s0",
      "東京: s4",
      "🙂: s9",
    ]
  `);
});

test("keys after a change, with a seed, weights, replicas and zones", () => {
  const members = fleet(9, 4).map((shard, i) => ({ ...shard, weight: 1 + (i % 3) }));
  const before = ringOf(members.slice(0, 8), { replicas: 3, seed: 7 });
  expect(placements(ringOf(members.slice(1), { replicas: 3 }, before))).toMatchInlineSnapshot(`
    [
      "a: s8,s7,s6",
      "tenant-42: s5,s6,s4",
      "/images/logo.png: s4,s5,s2",
      "Zürich: s5,s7,s8",
      "東京: s4,s5,s2",
      "🙂: s6,s5,s8",
    ]
  `);
});

test("whole tables after a history with a doubling", async () => {
  const last = (zones, replicas) => [...churn(1, 36, 44, 14, zones, replicas)].at(-1);
  expect(await Promise.all([last(0, 1), last(5, 3), last(2, 4)].map(digest))).toMatchInlineSnapshot(`
    [
      "fb7a543bc0436207",
      "f79e637dbb6bf020",
      "ef3dcd0a820736e2",
    ]
  `);
});

test("the failover order", () => {
  expect([...probe(ringOf(fleet(10)).table, 1234)].slice(0, 12).join(" ")).toMatchInlineSnapshot(
    `"4 8 1 6 5 0 6 0 4 1 5 3"`,
  );
});
