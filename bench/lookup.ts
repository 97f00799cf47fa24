import type { Cell } from "./lookup/cell.ts";
import { KEYS, type KeyKind } from "./lookup/keys.ts";
import { inNode, RUNTIMES, type Runtime } from "./lookup/runtimes.ts";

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

const row = (...cells: unknown[]): void => console.log(`| ${cells.join(" | ")} |`);
const times = (ratio: number): string => `${ratio.toFixed(2)}x`;

function heading(title: string, ...columns: string[]): void {
  console.log(`\n${title}\n`);
  row(...columns);
  row(...columns.map(() => "---"));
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

async function againstPeers(run: Runtime, keys: KeyKind, shards: number): Promise<number> {
  const [ours = 0, ...peers] = await timeEach(run, ["Ringway", ...PEERS], keys, shards);
  const lead = Math.min(...peers) / ours;
  row(keys, shards, ...[ours, ...peers].map(Math.round), times(lead));
  return lead;
}

export default async function lookup(): Promise<void> {
  for (const [runtime, run] of Object.entries(RUNTIMES)) {
    heading(
      `Key to shard in ${runtime}, ns`,
      "Keys",
      "Shards",
      "Ringway",
      ...PEERS,
      "Fastest peer ÷ Ringway",
    );
    let product = 1;
    for (const keys of USUAL_KEYS)
      for (const shards of FLEETS) product *= await againstPeers(run, keys, shards);
    const mean = product ** (1 / (USUAL_KEYS.length * FLEETS.length));
    row("Geometric mean of the above", "", "", ...PEERS.map(() => ""), times(mean));
    for (const keys of OTHER_KEYS) await againstPeers(run, keys, 10);

    heading(`Features in ${runtime} at 100 shards, ns (÷ plain)`, "Keys", "Plain", ...FEATURES);
    for (const keys of USUAL_KEYS.slice(0, 2)) {
      const [plain = 0, ...rest] = await timeEach(run, ["Ringway", ...FEATURES], keys, 100);
      row(keys, Math.round(plain), ...rest.map((ns) => `${Math.round(ns)} (${times(ns / plain)})`));
    }

    heading(`Placements in ${runtime} on UUIDs, ns (hashring ÷ it)`, "Shards", "hashring", ...PLACEMENTS);
    for (const shards of FLEETS) {
      const [peer = 0, ...rest] = await timeEach(run, ["hashring", ...PLACEMENTS], "UUID", shards);
      row(shards, Math.round(peer), ...rest.map((ns) => `${Math.round(ns)} (${times(peer / ns)})`));
    }
  }

  heading("Heap bytes a lookup, in Node", "Keys", "Ringway");
  for (const keys of USUAL_KEYS) {
    row(keys, (await inNode({ contender: "Ringway", keys, shards: 1000 }, "allocation")).toFixed(1));
  }
}
