// docs/formats.md describes these bytes. All numbers are little-endian.
import type { IndexedSpreadKey, Rules } from "../spec.ts";

export const MAGIC = 0x59_41_57_52; // "RWAY"
export const FORMAT = 1;

export const MAGIC_AT = 0;
export const FORMAT_AT = 4;
/** The first digits of the SHA-256 of the rest of the header and the directory, in hex. */
export const CHECKSUM_AT = 8;
export const CHECKSUM_DIGITS = 32;
export const VERSION_AT = 40;
export const DIRECTORY_BYTES_AT = 48;
/** The mean time in ms that a router should leave between reports, so that a new isolate knows it too. */
export const REPORT_GAP_AT = 52;
export const HEADER_BYTES = 56;

export interface DirectoryEntry {
  readonly name: string;
  /** Every pattern that the ring claims, keyless ones included. */
  readonly routes: readonly string[];
  readonly bytes: number;
  readonly checksum: string;
}

/** A ring is the byte length of each of these parts, then the parts, each padded to four bytes. */
export const PARTS = ["meta", "flags", "shardEnds", "shards", "cells", "points", "index", "pins"] as const;
export type Parts = Record<(typeof PARTS)[number], Uint8Array>;

export interface RingMeta {
  readonly version: number;
  readonly rules: Rules;
  readonly slotBits: number;
  readonly cellBytes: number;
  /** How many of the shards are the table's own. */
  readonly members: number;
  readonly partial?: boolean;
  readonly spread: readonly IndexedSpreadKey[];
  /** The ring has `paused` hash ranges or keys: writes to them are refused for now. */
  readonly paused?: Paused;
  /** A deleted store, listed to keep its routes from other rings. Every shard is flagged as down. */
  readonly closed?: boolean;
}

export interface Paused {
  /** Ascending, inclusive: start, end, start, end… */
  readonly ranges: readonly number[];
  readonly keys: readonly string[];
}

/** Bits of a shard's flag byte, which a router can read without decoding the shard. */
export const DOWN = 1;
export const FAILING = 2;
export const WEIGHTLESS = 4;

export function padded(bytes: number): number {
  return (bytes + 3) & ~3;
}
