import fc from "fast-check";
import { expect, test } from "vitest";
import { fits, isMisspelled } from "../../sql/key-types.ts";
import { sortTables } from "../../sql/schema.ts";

const RULES = { keyColumn: "tenant", keyColumns: {}, shared: [] };

/** For each table, the tables that it refers to. */
const graphs = fc
  .integer({ min: 1, max: 9 })
  .chain((size) =>
    fc.array(fc.array(fc.nat(size - 1), { maxLength: 3 }), { minLength: size, maxLength: size }),
  );

function tablesOf(graph: number[][]) {
  return graph.map((parents, i) => ({
    name: `${i}`,
    aliases: [],
    columns: [{ name: "tenant", type: "text", isGenerated: false, keyType: { kind: "text" as const } }],
    primaryKey: ["id"],
    foreignKeys: parents.map((parent) => ({
      name: "",
      columns: ["x"],
      parent: `${parent}`,
      parentColumns: ["id"],
    })),
    indexes: [],
    obstacles: [],
    expressions: [],
  }));
}

test("parents come before their children, and exactly the tables of a circle share a group", () => {
  fc.assert(
    fc.property(graphs, (graph) => {
      const reached = graph.map((parents) => new Set(parents));
      for (const set of reached) for (const table of set) for (const parent of graph[table]!) set.add(parent);
      const { groups, moved } = sortTables(tablesOf(graph), RULES);
      const placeOf = (table: number) =>
        groups.findIndex(({ tables }) => tables.some(({ name }) => name === `${table}`));
      expect(moved).toHaveLength(graph.length);
      for (const [child, ancestors] of reached.entries()) {
        expect(groups[placeOf(child)]!.isCircular).toBe(ancestors.has(child));
        for (const parent of ancestors)
          expect(Math.sign(placeOf(child) - placeOf(parent))).toBe(reached[parent]!.has(child) ? 0 : 1);
      }
      const listedOtherwise = sortTables(
        tablesOf(graph.map((parents) => parents.toReversed())).reverse(),
        RULES,
      );
      expect(listedOtherwise.moved.map(({ name }) => name)).toEqual(moved.map(({ name }) => name));
    }),
    { seed: 1, numRuns: 500 },
  );
});

test.each([
  [
    { kind: "integer", bits: 32 },
    ["0", "-7", "2147483647"],
    ["007", "+7", " 7", "-0", "7.0", "1_000"],
    ["2147483648", "seven", ""],
  ],
  [
    { kind: "uuid" },
    ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
    ["A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", "{a0eebc999c0b4ef8bb6d6bb9bd380a11}"],
    ["a0"],
  ],
  [{ kind: "text" }, ["007", " x"], [], ["a\0"]],
] as const)("keys of %j have one spelling", (type, good, misspelled, neither) => {
  const all = [...good, ...misspelled, ...neither];
  expect([all.filter((key) => fits(type, key)), all.filter((key) => isMisspelled(type, key))]).toEqual([
    good,
    misspelled,
  ]);
});
