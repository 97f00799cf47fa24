import type { Outcome } from "../../client/index.ts";
import { PINS_MAX } from "../../ring/limits.ts";
import { inBatches } from "../batches.ts";
import { type ChangeInput, change, type Send } from "../change.ts";
import { connect } from "../connect.ts";
import { Failure } from "../failure.ts";
import { openRows, type ReadOptions } from "../files/rows.ts";
import { count, table } from "../output/format.ts";
import { pinMoveLines } from "../output/status.ts";
import type { Terminal } from "../output/terminal.ts";

interface PinInput extends ChangeInput {
  readonly key: string;
  readonly shard: string;
}

interface LoadInput extends ChangeInput, ReadOptions {
  readonly file: string;
  readonly shardColumn: string;
}

export function set(input: PinInput, terminal: Terminal): Promise<void> {
  const { ring, key, shard } = input;
  return change(input, terminal, (client, write) =>
    client.call("PUT /v1/rings/{ring}/pins/{key}", { ...write, params: { ring, key }, body: { shard } }),
  );
}

export function remove(input: PinInput, terminal: Terminal): Promise<void> {
  const { ring, key } = input;
  return change(input, terminal, (client, write) =>
    client.call("DELETE /v1/rings/{ring}/pins/{key}", { ...write, params: { ring, key } }),
  );
}

export async function list({ ring }: ChangeInput, terminal: Terminal): Promise<void> {
  const found = await connect(terminal).call("GET /v1/rings/{ring}/pins", { params: { ring } });
  const pins = Object.entries(found.pins);
  terminal.result(found, () => [
    ...(pins.length > 0 ? table(["KEY", "SHARD"], pins) : [`Ring ${ring} has no pins.`]),
    ...pinMoveLines(found.moves),
  ]);
}

export async function load(input: LoadInput, terminal: Terminal): Promise<void> {
  const { spec } = await connect(terminal).call("GET /v1/rings/{ring}", { params: { ring: input.ring } });
  const pins = await readPins(input, new Set(spec.shards.map((shard) => shard.id)), terminal);
  await change(input, terminal, sendingPins(inBatches(pins)));
}

async function readPins(
  input: LoadInput,
  ids: ReadonlySet<string>,
  terminal: Terminal,
): Promise<Map<string, string>> {
  const file = await openRows(input.file, input, terminal, { name: input.shardColumn, isRequired: true });
  const pins = new Map<string, string>();
  for await (const rows of file.batches) {
    for (const { key, value = "", line } of rows) {
      const [shard, earlier] = [value.trim(), pins.get(key)];
      if (!ids.has(shard))
        throw file.failure(
          line,
          `ring ${input.ring} has no shard ${JSON.stringify(shard)}.`,
          `List the shards with: ringway status ${input.ring}`,
        );
      if (earlier && earlier !== shard)
        throw file.failure(
          line,
          `an earlier row pins ${JSON.stringify(key)} to ${earlier}.`,
          "Keep one of the two rows.",
        );
      if (pins.set(key, shard).size > PINS_MAX)
        throw file.failure(line, `the limit is ${count(PINS_MAX)} pins a ring.`);
    }
  }
  if (pins.size === 0) throw file.failure(1, "the file has no pins.");
  return pins;
}

/** Pins that do not fit one request go in several, each from the version that the last one made. */
function sendingPins(batches: readonly (readonly [string, string][])[]): Send {
  return async (client, write) => {
    let sum: Outcome | undefined;
    for (const [i, batch] of batches.entries()) {
      const outcome = await client
        .call("PATCH /v1/rings/{ring}/pins", {
          ...write,
          body: { pins: Object.fromEntries(batch) },
          ifMatch: sum?.version ?? write.ifMatch,
          idempotencyKey: write.idempotencyKey && `${write.idempotencyKey}-${i}`,
        })
        .catch((error: Failure) => {
          if (i === 0 || write.query.dryRun) throw error;
          throw new Failure(
            `${i} of the file's ${batches.length} parts were loaded. For the next: ${error.message}`,
            "Run this again to load the rest.",
            error.code,
          );
        });
      sum = sum ? joined(sum, outcome) : outcome;
    }
    return sum!;
  };
}

function joined(first: Outcome, second: Outcome): Outcome {
  const [earlier, later] = [first.plan, second.plan];
  const sum = (a?: number, b?: number): number | undefined => (a === undefined ? b : a + (b ?? 0));
  return {
    ...first,
    version: second.version,
    needsAbandon: [...new Set([...first.needsAbandon, ...second.needsAbandon])],
    result: first.result === "staged" || second.result === "unchanged" ? first.result : second.result,
    plan: {
      ...earlier,
      pins: [...earlier.pins, ...later.pins],
      pinCount: earlier.pinCount + later.pinCount,
      pinsMoved: earlier.pinsMoved + later.pinsMoved,
      lost: [...earlier.lost, ...later.lost],
      records: sum(earlier.records, later.records),
      bytes: sum(earlier.bytes, later.bytes),
      isSampled: earlier.isSampled || later.isSampled,
    },
  };
}
