// What a shard that keeps tables stores beside the kit's own entries. docs/formats.md lists them.
import { bytesToHex, randomBytes } from "@noble/hashes/utils";
import { type Place, spanOf } from "../origin/scope.ts";
import type { Batch, Enrolment } from "../protocol/handoff.ts";
import type { Cursor, Extent } from "./database.ts";

export type Entry = readonly [name: string, value: unknown];

/** A shard takes part in one move at a time: a batch of the control plane, or guests that go home. */
export type Move = {
  readonly id: string;
  /** Absent if it was abandoned. Both are absent if the keys stay where they are. */
  readonly source?: string;
  readonly receiver?: string;
  readonly pauseMs: number;
  /** Of the tables when it began. */
  readonly stamp: string;
} & ({ readonly batch: Batch } | { readonly guests: readonly Place[] });

export type PhaseName = "idle" | "copying" | "holding" | "paused" | "voted" | "committed" | "aborted";

export interface Phase {
  readonly name: PhaseName;
  /** Tells this one from any other with its name. */
  readonly nonce: string;
  /** The receiver, for the fence's message. */
  readonly to?: string;
}

/** The key is at `to`, whatever the tenures say. A guest's host and its home each keep one. */
export interface Detour extends Place {
  readonly to: string;
  /** The sequence of the directory at the time. A host that is abandoned later takes its guests with it. */
  readonly since: number;
  /** At a former host, which forwards for a while. */
  readonly leftAt?: number;
}

/** A receiver's word on its copy. */
export interface Copy {
  readonly move: string;
  /** Absent while the rows are being changed. */
  readonly cursor?: Cursor;
  readonly isCaughtUp?: boolean;
  /** How often the source could not pause. */
  readonly deferrals: number;
  readonly waitsFor?: string;
  readonly error?: string;
}

export interface Entries {
  readonly move: Move;
  readonly phase: Phase;
  readonly copy: Copy;
  /** Those that come with the move on which a receiver has voted. */
  readonly detours: readonly Detour[];
  readonly hash: NonNullable<Enrolment["hash"]>;
  /** What the control plane or the witnesses have said of this instance, for its other processes. */
  readonly vetted: { readonly instance: string; readonly isHalted?: boolean };
  /** The tenants from before the first enrolment are all known to their homes. */
  readonly isPlaced: true;
  /** The fences behind which every key is known. */
  readonly scanned: Readonly<Record<string, string>>;
}

export const DETOUR_PREFIX = "detour/";

export function detourName(key: string): string {
  return DETOUR_PREFIX + encodeURIComponent(key);
}

export function detourEntry(detour: Detour): Entry {
  return [detourName(detour.key), detour];
}

export function noDetour({ key }: Pick<Place, "key">): Entry {
  return [detourName(key), null];
}

export function phaseEntry(name: PhaseName, move?: Move): Entry {
  return ["phase", { name, nonce: randomName(), to: move?.receiver } satisfies Phase];
}

export function randomName(): string {
  return bytesToHex(randomBytes(8));
}

export function extentOf(move: Move): Extent {
  if ("guests" in move) return { spans: move.guests.map((guest) => spanOf(guest)), except: [] };
  const { transfers, pins } = move.batch;
  return { spans: transfers.flatMap(({ spans }) => spans), except: pins.map(({ key }) => key) };
}
