import { sha256Hex } from "../digest.ts";
import type { Shard } from "../spec.ts";
import type { Table } from "../table.ts";
import * as format from "./format.ts";

const decoder = new TextDecoder();

export class SnapshotError extends Error {
  override readonly name = "SnapshotError";
}

export interface RingEntry extends format.DirectoryEntry {
  readonly section: Uint8Array<ArrayBuffer>;
}

export interface Snapshot {
  readonly version: number;
  readonly reportGapMs: number;
  readonly rings: readonly RingEntry[];
}

/** One ring, read in place: the arrays are views of the snapshot, and shards are decoded when asked for. */
export interface RingView extends format.RingMeta {
  readonly name: string;
  readonly table: Table;
  /** For `PinTable`. Absent when the ring has no pins. */
  readonly pins?: Uint8Array;
  /** One byte a shard. Shards that a staged change will add follow the table's own, as weightless. */
  readonly flags: Uint8Array;
  shardAt(index: number): Shard;
}

/** Reads the header alone, unchecked: enough to tell that a value is nothing new. */
export function snapshotVersion(buffer: ArrayBuffer): number {
  if (buffer.byteLength < format.HEADER_BYTES) throw new SnapshotError("the snapshot is truncated");
  const header = new DataView(buffer);
  if (header.getUint32(format.MAGIC_AT, true) !== format.MAGIC) {
    throw new SnapshotError("the value is not a snapshot");
  }
  const found = header.getUint32(format.FORMAT_AT, true);
  if (found !== format.FORMAT) throw new SnapshotError(`snapshot format ${found} is unknown to this release`);
  return header.getFloat64(format.VERSION_AT, true);
}

/** The version of a snapshot from a later release. Every format keeps the header's layout. */
export function laterFormatVersion(buffer: ArrayBuffer): number | undefined {
  if (buffer.byteLength < format.HEADER_BYTES) return undefined;
  const header = new DataView(buffer);
  const isLater =
    header.getUint32(format.MAGIC_AT, true) === format.MAGIC &&
    header.getUint32(format.FORMAT_AT, true) > format.FORMAT;
  const version = header.getFloat64(format.VERSION_AT, true);
  return isLater && Number.isSafeInteger(version) ? version : undefined;
}

/** Checks and decodes the directory. Each ring is checked when it is opened. */
export async function openSnapshot(buffer: ArrayBuffer): Promise<Snapshot> {
  const version = snapshotVersion(buffer);
  const bytes = new Uint8Array(buffer);
  const directoryEnd = format.HEADER_BYTES + new DataView(buffer).getUint32(format.DIRECTORY_BYTES_AT, true);
  const checksum = decoder.decode(bytes.subarray(format.CHECKSUM_AT, format.VERSION_AT));
  await verify(bytes.subarray(format.VERSION_AT, directoryEnd), checksum, "the directory");

  const directory: format.DirectoryEntry[] = JSON.parse(
    decoder.decode(bytes.subarray(format.HEADER_BYTES, directoryEnd)),
  );
  let end = format.padded(directoryEnd);
  const rings = directory.map((entry): RingEntry => {
    end += entry.bytes;
    return { ...entry, section: bytes.subarray(end - entry.bytes, end) };
  });
  if (end !== bytes.length) throw new SnapshotError("the snapshot has the wrong length");
  return { version, reportGapMs: new DataView(buffer).getUint32(format.REPORT_GAP_AT, true), rings };
}

export async function openRing({ name, section, checksum }: RingEntry): Promise<RingView> {
  await verify(section, checksum, `ring ${name}`);
  const parts = splitParts(section);
  const meta: format.RingMeta = JSON.parse(decoder.decode(parts.meta));
  const { buffer, byteOffset, length } = parts.cells;
  const cells = meta.cellBytes === 1 ? parts.cells : new Uint16Array(buffer, byteOffset, length / 2);
  const arcs = parts.points.length > 0 && { points: words(parts.points), index: words(parts.index) };
  const shardEnds = words(parts.shardEnds);
  return {
    ...meta,
    name,
    table: { slotBits: meta.slotBits, replicas: meta.rules.replicas, cells, ...arcs },
    pins: parts.pins.length > 0 ? parts.pins : undefined,
    flags: parts.flags,
    shardAt: (index) =>
      JSON.parse(decoder.decode(parts.shards.subarray(shardEnds[index - 1] ?? 0, shardEnds[index]))),
  };
}

export async function checksumOf(bytes: Uint8Array<ArrayBuffer>): Promise<string> {
  return (await sha256Hex(bytes)).slice(0, format.CHECKSUM_DIGITS);
}

async function verify(bytes: Uint8Array<ArrayBuffer>, checksum: string, what: string): Promise<void> {
  if ((await checksumOf(bytes)) !== checksum) throw new SnapshotError(`${what} fails its checksum`);
}

function splitParts(section: Uint8Array): format.Parts {
  const lengths = words(section.subarray(0, 4 * format.PARTS.length));
  const parts = {} as format.Parts;
  let start = lengths.byteLength;
  format.PARTS.forEach((name, i) => {
    parts[name] = section.subarray(start, start + lengths[i]!);
    start += format.padded(lengths[i]!);
  });
  return parts;
}

function words({ buffer, byteOffset, length }: Uint8Array): Uint32Array {
  return new Uint32Array(buffer, byteOffset, length / 4);
}
