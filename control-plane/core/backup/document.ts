// The backup: one JSON document, written and read a part at a time.
import { concatBytes } from "@noble/hashes/utils";
import { base64 } from "@scure/base";
import { JSONParser } from "@streamparser/json";
import * as z from "zod";
import { parseFields } from "../../../ring/build/spec/fields.ts";
import { sha256Hex } from "../../../ring/digest.ts";
import type { Plane } from "../plane.ts";
import { messageOf, Problem } from "../problem.ts";
import { format1Record, fromFormat1 } from "../state/format-1.ts";
import { partKey } from "../state/layouts.ts";
import {
  type LayoutParts,
  layoutsOf,
  type Part,
  partIds,
  partsOf,
  type RingRecord,
  ringRecord,
  STATE_FORMAT,
} from "../state/record.ts";
import { iso } from "../time.ts";

const PIECE_BYTES = 48 * 1024;
const TRANSFER_MS_MAX = 30 * 60_000;

export const backupPart = z.object({
  id: z.string(),
  sha256: z.string(),
  base64: z.array(z.string()).describe("The part's bytes, in pieces."),
});

/** The state as it is when the first piece is asked for, whatever changes while the rest is sent. */
export async function* backupJson(plane: Plane): AsyncGenerator<string> {
  const hold = plane.rings.garbage.hold(plane.now() + TRANSFER_MS_MAX);
  try {
    const rings = plane.rings.records();
    const head = { ringwayBackup: STATE_FORMAT, createdAt: iso(plane.now()), rings };
    yield `${JSON.stringify(head).slice(0, -1)},"parts":[`;
    for (const [i, id] of rings.flatMap((record) => [...partIds(record)]).entries()) {
      const bytes = plane.blobs.get(partKey(id))!;
      yield `${i > 0 ? "," : ""}\n{"id":"${id}","sha256":"${await sha256Hex(bytes)}","base64":[`;
      for (let start = 0; start < bytes.length; start += PIECE_BYTES) {
        yield `${start > 0 ? "," : ""}"${base64.encode(bytes.subarray(start, start + PIECE_BYTES))}"`;
      }
      yield "]}";
    }
    yield "]}\n";
  } finally {
    hold.release();
    plane.rings.garbage.collect(plane.now());
  }
}

/** Stores the backup's parts as garbage under new ids, and passes on its records. `use` keeps those that it wants. */
export async function readBackup<Result>(
  plane: Plane,
  chunks: AsyncIterable<Uint8Array>,
  use: (records: RingRecord[]) => Promise<Result>,
): Promise<Result> {
  const hold = plane.rings.garbage.hold(plane.now() + TRANSFER_MS_MAX);
  try {
    const records = await parseBackup(plane, chunks).catch((error: unknown) => {
      throw error instanceof Problem
        ? error
        : new Problem("invalid_backup", `${messageOf(error)}. Nothing was changed.`);
    });
    if (!hold.isHeld) throw new Problem("invalid_backup", "The limit is 30 minutes to send a backup.");
    return await use(records);
  } finally {
    hold.release();
    plane.rings.garbage.collect(plane.now());
  }
}

async function parseBackup(plane: Plane, chunks: AsyncIterable<Uint8Array>): Promise<RingRecord[]> {
  const listed: unknown[] = [];
  const arrived: unknown[] = [];
  const parts = new Map<string, Part>();
  let format: number | undefined;

  const parser = new JSONParser({
    paths: ["$.ringwayBackup", "$.rings.*", "$.parts.*"],
    keepStack: false,
    stringBufferSize: 2 * PIECE_BYTES,
  });
  parser.onValue = ({ value, stack }): void => {
    const list = stack[1]?.key;
    if (list === "rings") listed.push(value);
    else if (list === "parts") arrived.push(value);
    else if (value === 1 || value === STATE_FORMAT) format = value;
    else throw new Error(`The backup has format ${value}, which this release does not know`);
  };
  for await (const chunk of chunks) {
    parser.write(chunk);
    for (const value of arrived.splice(0)) parts.set(...(await storePart(plane, value)));
  }
  if (!parser.isEnded) throw new Error("The document ends early");
  if (format === undefined) throw new Error("This is not a Ringway backup");

  const renamed = (layout: LayoutParts): LayoutParts => ({
    ...layout,
    spec: parts.get(layout.spec.id) ?? layout.spec,
  });
  // Parsed once more, so that no two layouts share the objects that are renamed below.
  const records = listed
    .map((value) =>
      format === 1
        ? fromFormat1(parseFields(format1Record, value), (layout) => plane.rings.isStore(renamed(layout)))
        : value,
    )
    .map((value) => parseFields(ringRecord, value));
  const owners = new Map<string, string>();
  for (const record of records) {
    for (const part of layoutsOf(record).flatMap(partsOf)) {
      const stored = parts.get(part.id);
      const isOwn = (owners.get(part.id) ?? record.name) === record.name;
      if (stored?.bytes !== part.bytes || !isOwn)
        throw new Error(`Ring "${record.name}" lacks its part ${part.id}`);
      owners.set(part.id, record.name);
      part.id = stored.id;
    }
  }
  if (new Set(records.map((record) => record.name)).size < records.length)
    throw new Error("A ring is listed twice");
  return records;
}

async function storePart(plane: Plane, value: unknown): Promise<[string, Part]> {
  const given = parseFields(backupPart, value);
  const bytes = concatBytes(...given.base64.map(base64.decode)) as Uint8Array<ArrayBuffer>;
  if ((await sha256Hex(bytes)) !== given.sha256) throw new Error(`Part ${given.id} fails its checksum`);
  const id = crypto.randomUUID();
  plane.blobs.put(partKey(id), bytes);
  plane.rings.garbage.discard(id);
  return [given.id, { id, bytes: bytes.length }];
}
