import type { Client } from "../../client/index.ts";
import { withCleanup } from "../cleanup.ts";
import { connect } from "../connect.ts";
import { Failure } from "../failure.ts";
import { openRows, type ReadOptions, type RowFile } from "../files/rows.ts";
import { fetchRing, type LocalRing } from "../local-ring.ts";
import { abridged, count, percent, table } from "../output/format.ts";
import { type Report, withProgress } from "../output/progress.ts";
import type { Terminal } from "../output/terminal.ts";
import { busiestByChance } from "../partition/chance.ts";
import { ShardFiles } from "../partition/shard-files.ts";

const EXTENSIONS = { csv: "csv", jsonl: "jsonl", lines: "txt" };
const SHARDS_SHOWN = 50;

interface PartitionInput extends ReadOptions {
  readonly ring: string;
  readonly file: string;
  readonly out: string;
}

interface Counts {
  rows: number;
  pinnedRows: number;
  /** By shard index: all rows, and those that the hash placed. */
  readonly written: number[];
  readonly hashed: number[];
}

interface Evenness {
  /** The largest ratio of a shard's hashed rows to what its slots are due. */
  readonly busiest: number;
  readonly shard: string;
  /** The same for as many distinct keys placed at random: the median, and what 99 runs in 100 stay under. */
  readonly typicalByChance: number;
  readonly highByChance: number;
}

export async function partition(input: PartitionInput, terminal: Terminal): Promise<void> {
  const client = connect(terminal);
  const local = await fetchRing(client, input.ring);
  const {
    version,
    rules,
    members,
    table: { replicas },
  } = local.view;
  const ids = local.ids.slice(0, members);
  const shares = await sharesOf(client, local, terminal);
  const file = await openRows(input.file, input, terminal);

  let files: ShardFiles | undefined;
  const { paths, counts } = await withCleanup(
    () => files?.discard(),
    async () => {
      const outputs = new ShardFiles(input.out, members);
      files = outputs;
      const paths = ids.map((id) => outputs.open(id, EXTENSIONS[file.format], file.header));
      const counts = await withProgress(terminal, (report) => distribute(file, local, outputs, report));
      outputs.finish();
      return { paths, counts };
    },
  );

  const { rows, pinnedRows, written } = counts;
  const evenness = evennessOf(
    counts,
    ids,
    shares.map((share) => Math.min(1, share * replicas)),
  );
  const shards = ids.map((id, i) => ({ id, file: paths[i]!, rows: written[i]!, share: shares[i]! }));
  terminal.result({ ring: input.ring, version, rows, pinnedRows, shards, evenness }, () => {
    const copies = written.reduce((sum, each) => sum + each, 0) || 1;
    const [shown, more] = abridged(shards, SHARDS_SHOWN);
    const cells = shown.map((shard) => [
      shard.id,
      count(shard.rows),
      percent(shard.rows / copies),
      percent(shard.share),
      shard.file,
    ]);
    return [
      ...table(["SHARD", "ROWS", "OF ROWS", "OF SLOTS", "FILE"], cells),
      ...more,
      "",
      `Split ${count(rows, "row")} by version ${version} of ring ${input.ring}, whose key is ${rules.key.join(" or ")}.`,
      ...(replicas > 1 ? [`Each row went to all ${replicas} of its holders.`] : []),
      ...(pinnedRows > 0 ? [`Pins placed ${count(pinnedRows)} of them.`] : []),
      ...(evenness ? evennessLines(evenness) : []),
    ];
  });
}

/** Each shard's fraction of the slot copies, by shard index. */
async function sharesOf(client: Client, { view, ids }: LocalRing, terminal: Terminal): Promise<number[]> {
  const { version, shards, handoff, pinMoves } = await client.call("GET /v1/rings/{ring}/status", {
    params: { ring: view.name },
  });
  if (version !== view.version)
    throw new Failure(`Ring ${view.name} is changing.`, `Run this again after: ringway wait ${view.name}`);
  if (handoff || pinMoves.length > 0)
    terminal.note("A change is staged. The files follow the present holders, not that change.", "yellow");
  const byId = new Map(shards.map(({ id, share }) => [id, share]));
  return ids.slice(0, view.members).map((id) => byId.get(id)!);
}

async function distribute(
  file: RowFile,
  { view, lookup }: LocalRing,
  files: ShardFiles,
  report: Report,
): Promise<Counts> {
  const zeros = (): number[] => new Array(view.members).fill(0);
  const counts: Counts = { rows: 0, pinnedRows: 0, written: zeros(), hashed: zeros() };
  for await (const rows of file.batches) {
    for (const { key, text, line } of rows) {
      const hash = lookup.hash(key);
      const holders = lookup.holders(key, hash, lookup.slot(hash));
      if (holders.length === 0) {
        throw file.failure(
          line,
          `${JSON.stringify(key)} has no pin, and the ring rejects such keys.`,
          `Pin it with "ringway pin set" or "ringway pin load".`,
        );
      }
      const isPinned = lookup.pinned(key) >= 0;
      if (isPinned) counts.pinnedRows++;
      for (const shard of holders) {
        files.append(shard, text);
        counts.written[shard]!++;
        if (!isPinned) counts.hashed[shard]!++;
      }
    }
    counts.rows += rows.length;
    report(file.fractionRead(), count(counts.rows, "row"));
  }
  return counts;
}

function evennessOf(
  { rows, pinnedRows, hashed }: Counts,
  ids: readonly string[],
  chances: readonly number[],
): Evenness | null {
  const keys = rows - pinnedRows;
  if (keys === 0) return null;
  const ratios = chances.map((chance, i) => (chance > 0 ? hashed[i]! / (keys * chance) : 0));
  const busiest = Math.max(...ratios);
  const [typical, high] = busiestByChance(keys, chances, [0.5, 0.99]);
  return { busiest, shard: ids[ratios.indexOf(busiest)]!, typicalByChance: typical!, highByChance: high! };
}

function evennessLines({ busiest, shard, typicalByChance, highByChance }: Evenness): string[] {
  const [found, typical, high] = [busiest, typicalByChance, highByChance].map(
    (value) => `${value.toFixed(3)}x`,
  );
  return [
    `The busiest shard, ${shard}, has ${found} its share. Chance alone gives about ${typical}, and up to ${high} in 99 runs of 100.`,
    busiest <= highByChance
      ? "The keys are as even as chance allows."
      : "That is more than chance explains. Most likely some keys have many rows; a pin can place such a key.",
  ];
}
