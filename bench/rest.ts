// Time to the whole answer of each REST call, on workerd, and the control plane's memory.
import { liveBytes } from "../test/support/heap.ts";
import { cacheSpec, fleet, shard, someKeys } from "../test/support/specs.ts";
import { type Stack, startStack, TOKEN } from "../test/support/stack.ts";
import { median, printTable } from "./support/figures.ts";

const ROUNDS = 7;
/** Just under the limit, so that there is room to add shards. */
const MOST_SHARDS = 9_990;
const FLEETS: [title: string, count: number, rules: Rules][] = [
  ["3", 3, {}],
  ["100", 100, {}],
  ["1,000", 1_000, {}],
  ["1,000, 3 replicas", 1_000, { replicas: 3 }],
  ["9,990", MOST_SHARDS, {}],
  ["9,990, 3 replicas", MOST_SHARDS, { replicas: 3 }],
  ["9,990, as nginx", MOST_SHARDS, { placement: "nginx" }],
];

interface Rules {
  readonly replicas?: number;
  readonly placement?: string;
}

async function timed(stack: Stack, method: string, path: string, json?: unknown): Promise<number> {
  const body = typeof json === "string" ? json : JSON.stringify(json);
  const start = performance.now();
  const response = await fetch(`${stack.adminUrl}/v1${path}`, {
    method,
    body,
    headers: { authorization: `Bearer ${TOKEN}` },
  });
  const answer = await response.arrayBuffer();
  if (!response.ok) throw new Error(`${method} ${path}: ${Buffer.from(answer)}`);
  return performance.now() - start;
}

async function typical(run: (round: number) => Promise<number>): Promise<string> {
  const times: number[] = [];
  for (let round = 0; round < ROUNDS; round++) times.push(await run(round));
  return median(times).toFixed(1);
}

async function memoryMib({ miniflare }: Stack): Promise<number> {
  return Math.round((await liveBytes(miniflare, "ringway-control")) / 2 ** 20);
}

const zoneOf = (i: number, { replicas }: Rules): object => (replicas ? { zone: `z${i % 5}` } : {});

const specOf = (name: string, count: number, rules: Rules = {}): object =>
  cacheSpec(name, "", { ...rules, shards: fleet(count, (i) => zoneOf(i, rules)) });

async function oneRing(stack: Stack, count: number, rules: Rules): Promise<(string | number)[]> {
  const spec = specOf("r", count, rules);
  const call = (method: string, path: string, body?: unknown): Promise<number> =>
    timed(stack, method, `/rings/r${path}`, body);
  const keys = someKeys(10_000);
  const create = await typical(() => call("PUT", "?dryRun", spec));
  await call("PUT", "", spec);
  const unchanged = await typical(() => call("PUT", "", spec));
  const add = await typical((i) => call("PUT", `/shards/new${i}`, shard(`new${i}`, zoneOf(i, rules))));
  return [
    create,
    unchanged,
    add,
    await typical((i) => call("DELETE", `/shards/new${i}`)),
    await typical((i) => call("PATCH", "/shards/s0", { down: i % 2 === 0 })),
    await typical(() => call("POST", "/locate", { keys })),
    await typical(() => call("GET", "/status")),
    await typical(() => call("GET", "/table")),
    await memoryMib(stack),
  ];
}

async function manyRings(stack: Stack): Promise<(string | number)[][]> {
  for (let i = 0; i < 99; i++) await timed(stack, "PUT", `/rings/r${i}`, specOf(`r${i}`, 320));
  const pins = Object.fromEntries(someKeys(100_000 - ROUNDS).map((key) => [key, "a"]));
  await timed(stack, "PUT", "/rings/pinned", cacheSpec("pinned", "ab", { pins }));
  const publish = await typical(async (i) => {
    await stack.published();
    await new Promise((resolve) => setTimeout(resolve, 1_100));
    const start = performance.now();
    await timed(stack, "PATCH", "/rings/r0/shards/s0", { down: i % 2 === 0 });
    await stack.published();
    return performance.now() - start;
  });
  const rows = [
    ["List the rings", await typical(() => timed(stack, "GET", "/rings"))],
    ["Add a shard", await typical((i) => timed(stack, "PUT", `/rings/r1/shards/n${i}`, shard(`n${i}`)))],
    ["Mark a shard down, until KV has the snapshot", publish],
    [
      "Add a pin to 100,000",
      await typical((i) => timed(stack, "PUT", `/rings/pinned/pins/n${i}`, { shard: "b" })),
    ],
    ["Live heap by then, MiB", await memoryMib(stack)],
  ];
  const backup = JSON.stringify((await stack.admin("GET", "/v1/backup")).body);
  return [
    ...rows,
    [
      `Back up (${Math.round(backup.length / 2 ** 20)} MiB)`,
      Math.round(await timed(stack, "GET", "/backup")),
    ],
    ["Restore", Math.round(await timed(stack, "POST", "/restore", backup))],
    ["Live heap after the restore, MiB", await memoryMib(stack)],
  ];
}

async function onNewStack<Result>(run: (stack: Stack) => Promise<Result>): Promise<Result> {
  const stack = await startStack({ inspectorPort: 0 });
  return run(stack).finally(stack.stop);
}

export default async function benchRest(): Promise<void> {
  const rows = [];
  for (const [title, count, rules] of FLEETS) {
    rows.push([title, ...(await onNewStack((stack) => oneRing(stack, count, rules)))]);
  }
  console.log(`ms to the whole answer, median of ${ROUNDS}\n`);
  printTable(
    [
      "Shards",
      "Plan a new ring",
      "Apply, no change",
      "Add a shard",
      "Remove one",
      "Mark down",
      "Locate 10,000",
      "Status",
      "Table",
      "Live heap, MiB",
    ],
    rows,
  );
  printTable(["99 rings of 320 shards and one of 100,000 pins", "ms"], await onNewStack(manyRings));
}
