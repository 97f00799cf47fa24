import { concatBytes } from "@noble/hashes/utils";
import * as format from "../snapshot/format.ts";
import { checksumOf, type RingView } from "../snapshot/read.ts";
import type { Shard } from "../spec.ts";
import { claimedRoutes } from "./claims.ts";
import { indexedSpread, type Layout } from "./layout.ts";
import { memoized } from "./memoized.ts";
import { decodePins, encodePins } from "./pins.ts";
import { pointTable } from "./points.ts";

const encoder = new TextEncoder();
const NOTHING = new Uint8Array(0);
/** More than a directory entry takes beside its name and routes. */
const DIRECTORY_LINE_BYTES = 100;

// A version is measured, stored and published, and large parts should be encoded once for all three.
const pinBytes = memoized(encodePins);
const shardParts = memoized(encodeShards);

/** A ring as routers are to see it. */
export interface Publication {
  readonly name: string;
  readonly version: number;
  readonly layout: Layout;
  /** Shards that a staged change adds, so that a router can follow a `421` to them. */
  readonly arriving?: readonly Shard[];
  /** Ids of the shards that fail their health checks. */
  readonly failing?: ReadonlySet<string>;
  readonly paused?: format.Paused;
  readonly closed?: boolean;
}

/** Encoded apart from the snapshot, so that a ring that has not changed need not be encoded again. */
export interface EncodedRing extends format.DirectoryEntry {
  readonly section: Uint8Array<ArrayBuffer>;
}

function ringParts({ version, layout, arriving = [], failing, paused, closed }: Publication): format.Parts {
  const { table, pins } = layout;
  const { shards: members, ...rules } = layout.spec;
  const shards =
    arriving.length > 0
      ? [...members, ...arriving.map((shard): Shard => ({ ...shard, weight: 0 }))]
      : members;
  const meta: format.RingMeta = {
    version,
    rules,
    slotBits: table.slotBits,
    cellBytes: table.cells.BYTES_PER_ELEMENT,
    members: members.length,
    partial: layout.partial,
    spread: indexedSpread(layout),
    paused,
    closed,
  };
  return {
    meta: encoder.encode(JSON.stringify(meta)),
    flags: closed ? new Uint8Array(shards.length).fill(format.DOWN) : shardFlags(shards, failing),
    ...shardParts(shards),
    cells: bytesOf(table.cells),
    points: bytesOf(table.points),
    index: bytesOf(table.index),
    pins: pins.size > 0 ? pinBytes(layout) : NOTHING,
  };
}

/** What the ring adds to a snapshot, its line in the directory included. */
export function sectionBytes(publication: Publication): number {
  const routes = encoder.encode(JSON.stringify(claimedRoutes(publication.layout.spec)));
  return joinedBytes(ringParts(publication)) + routes.length + publication.name.length + DIRECTORY_LINE_BYTES;
}

export async function encodeRing(publication: Publication): Promise<EncodedRing> {
  const section = joinParts(ringParts(publication));
  const routes = claimedRoutes(publication.layout.spec);
  return {
    name: publication.name,
    routes,
    bytes: section.length,
    checksum: await checksumOf(section),
    section,
  };
}

export async function encodeSnapshot(
  version: number,
  rings: readonly EncodedRing[],
  reportGapMs = 0,
): Promise<ArrayBuffer> {
  const directory = encoder.encode(JSON.stringify(rings.map(({ section: _, ...entry }) => entry)));
  const directoryEnd = format.HEADER_BYTES + directory.length;
  const head = new Uint8Array(format.padded(directoryEnd));
  const header = new DataView(head.buffer);
  header.setUint32(format.MAGIC_AT, format.MAGIC, true);
  header.setUint32(format.FORMAT_AT, format.FORMAT, true);
  header.setFloat64(format.VERSION_AT, version, true);
  header.setUint32(format.DIRECTORY_BYTES_AT, directory.length, true);
  header.setUint32(format.REPORT_GAP_AT, reportGapMs, true);
  head.set(directory, format.HEADER_BYTES);
  head.set(
    encoder.encode(await checksumOf(head.subarray(format.VERSION_AT, directoryEnd))),
    format.CHECKSUM_AT,
  );
  return concatBytes(head, ...rings.map((ring) => ring.section)).buffer as ArrayBuffer;
}

/** The way back, for a control plane that has only the snapshot. Tuning and staged changes are not in it. */
export function layoutOfView(view: RingView): Layout {
  const { rules, table, partial } = view;
  const shards = Array.from({ length: view.members }, (_, index) => view.shardAt(index));
  // A copy, so that the layout does not keep the whole snapshot in memory.
  const cells = table.cells.slice();
  const idOf = (index: number): string => shards[index]!.id;
  return {
    spec: { ...rules, shards },
    table: table.points ? pointTable(table.points.slice(), cells) : { ...table, cells },
    pins: new Map(view.pins && Array.from(decodePins(view.pins), ([key, index]) => [key, idOf(index)])),
    spread: view.spread.map(({ hash, shards }) => ({ hash, shards: shards.map(idOf) })),
    partial,
  };
}

export function shardFlags(shards: readonly Shard[], failing?: ReadonlySet<string>): Uint8Array {
  return Uint8Array.from(
    shards,
    (shard) =>
      (shard.down ? format.DOWN : 0) |
      (failing?.has(shard.id) ? format.FAILING : 0) |
      (shard.weight === 0 ? format.WEIGHTLESS : 0),
  );
}

/** One JSON record a shard, so that a router decodes only those that it sends to. */
function encodeShards(shards: readonly Shard[]): Pick<format.Parts, "shards" | "shardEnds"> {
  // JSON has no raw line feed, so one ends each record.
  const records = encoder.encode(shards.map((shard) => `${JSON.stringify(shard)}\n`).join(""));
  let end = 0;
  const ends = new Uint32Array(shards.length);
  for (let i = 0; i < ends.length; i++) {
    end = records.indexOf(0x0a, end) + 1;
    ends[i] = end;
  }
  return { shards: records, shardEnds: bytesOf(ends) };
}

function joinedBytes(parts: format.Parts): number {
  return format.PARTS.reduce((sum, name) => sum + 4 + format.padded(parts[name].length), 0);
}

function joinParts(parts: format.Parts): Uint8Array<ArrayBuffer> {
  const lengths = Uint32Array.from(format.PARTS, (name) => parts[name].length);
  const section = new Uint8Array(joinedBytes(parts));
  section.set(bytesOf(lengths));
  let start = lengths.byteLength;
  for (const name of format.PARTS) {
    section.set(parts[name], start);
    start += format.padded(parts[name].length);
  }
  return section;
}

export function bytesOf(view: ArrayBufferView | undefined): Uint8Array {
  return view ? new Uint8Array(view.buffer, view.byteOffset, view.byteLength) : NOTHING;
}
