import type { Cell } from "./lookup/cell.ts";
import { KEYS, type KeyKind } from "./lookup/keys.ts";
import { inNode, RUNTIMES, type Runtime } from "./lookup/runtimes.ts";
import { printTable } from "./support/figures.ts";

type Contender = Cell["contender"];

const PEERS: Contender[] = ["consistent-hash", "cluster-key-slot", "hashring"];
const USUAL_KEYS: KeyKind[] = ["14-character id", "UUID", "100-character path"];
const OTHER_KEYS = (Object.keys(KEYS) as KeyKind[]).filter((kind) => !USUAL_KEYS.includes(kind));
const FLEETS = [10, 1000];
const FEATURES: Contender[] = [
  "100,000 pins, all hit",
  "100,000 pins, none hit",
  "100 spread keys",
  "siphash",
];
const PLACEMENTS: Contender[] = ["as nginx", "as libketama", "as hashring"];

type Row = (string | number)[];

const times = (ratio: number): string => `${ratio.toFixed(2)}x`;

function print(title: string, head: string[], rows: Row[]): void {
  console.log(`${title}\n`);
  printTable(head, rows);
}

async function timeEach(
  run: Runtime,
  contenders: Contender[],
  keys: KeyKind,
  shards: number,
): Promise<number[]> {
  const results: number[] = [];
  for (const contender of contenders) results.push(await run({ contender, keys, shards }));
  return results;
}

async function againstPeers(runtime: string, run: Runtime): Promise<void> {
  const rows: Row[] = [];
  const lead = async (keys: KeyKind, shards: number): Promise<number> => {
    const [ours = 0, ...peers] = await timeEach(run, ["Ringway", ...PEERS], keys, shards);
    const ratio = Math.min(...peers) / ours;
    rows.push([keys, shards, ...[ours, ...peers].map(Math.round), times(ratio)]);
    return ratio;
  };
  let product = 1;
  for (const keys of USUAL_KEYS) for (const shards of FLEETS) product *= await lead(keys, shards);
  rows.push([
    "Geometric mean of the above",
    "",
    "",
    ...PEERS.map(() => ""),
    times(product ** (1 / rows.length)),
  ]);
  for (const keys of OTHER_KEYS) await lead(keys, 10);
  print(
    `Key to shard in ${runtime}, ns`,
    ["Keys", "Shards", "Ringway", ...PEERS, "Fastest peer ÷ Ringway"],
    rows,
  );
}

async function features(runtime: string, run: Runtime): Promise<void> {
  const rows: Row[] = [];
  for (const keys of USUAL_KEYS.slice(0, 2)) {
    const [plain = 0, ...rest] = await timeEach(run, ["Ringway", ...FEATURES], keys, 100);
    rows.push([keys, Math.round(plain), ...rest.map((ns) => `${Math.round(ns)} (${times(ns / plain)})`)]);
  }
  print(`Features in ${runtime} at 100 shards, ns (÷ plain)`, ["Keys", "Plain", ...FEATURES], rows);
}

async function placements(runtime: string, run: Runtime): Promise<void> {
  const rows: Row[] = [];
  for (const shards of FLEETS) {
    const [peer = 0, ...rest] = await timeEach(run, ["hashring", ...PLACEMENTS], "UUID", shards);
    rows.push([shards, Math.round(peer), ...rest.map((ns) => `${Math.round(ns)} (${times(peer / ns)})`)]);
  }
  print(`Placements in ${runtime} on UUIDs, ns (hashring ÷ it)`, ["Shards", "hashring", ...PLACEMENTS], rows);
}

async function allocation(): Promise<void> {
  const rows: Row[] = [];
  for (const keys of USUAL_KEYS) {
    rows.push([keys, Math.round(await inNode({ contender: "Ringway", keys, shards: 1000 }, "allocation"))]);
  }
  print("Heap bytes a lookup, in Node", ["Keys", "Ringway"], rows);
}

export default async function lookup(): Promise<void> {
  for (const [runtime, run] of Object.entries(RUNTIMES)) {
    for (const section of [againstPeers, features, placements]) await section(runtime, run);
  }
  await allocation();
}
