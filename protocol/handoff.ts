// The messages between the control plane and shards. docs/protocol.md explains each.
import * as z from "zod/mini";
import { progress } from "./progress.ts";

/** A shard that greets with a lower number is on an older kit, and takes part in no batch. */
export const PROTOCOL = 2;
export const HASH_MAX = 2 ** 32 - 1;

export function list<Item extends z.ZodMiniType>(item: Item): z.ZodMiniReadonly<z.ZodMiniArray<Item>> {
  return z.readonly(z.array(item));
}

const { optional } = z;
const [text, number, flag] = [z.string(), z.number(), z.boolean()];
const ids = list(text);
const hash = z.uint32();

/** The hashes from `start` to `end`, both included; or one key; or one record of that key. */
export const span = z.object({ start: hash, end: hash, key: optional(text), id: optional(text) });
export type Span = z.infer<typeof span>;

/** Records are ordered by hash, then key, then id. */
export const position = z.object({ hash, key: text, id: text });
export type Position = z.infer<typeof position>;

const pin = z.object({ hash, key: text, holder: text });
export type Pin = z.infer<typeof pin>;

const peer = z.object({ id: text, url: text, grant: text });
export type Peer = z.infer<typeof peer>;

const policy = z.object({
  writes: z.enum(["primary", "majority", "all"]),
  reads: z.enum(["primary", "any", "majority"]),
  replicas: number,
  wholeWrites: optional(flag),
});
export type Policy = z.infer<typeof policy>;

/** What a shard knows of a span that it holds or once held. */
const tenure = z.extend(span, {
  /** Owner first. If the shard lost the span without a vote, those that it shared it with. */
  holders: ids,
  /** The ring's version, and the batch, that gave the span these holders. */
  version: number,
  batch: optional(number),
  /** A router older than this version has a view of the holders from which no quorum follows. */
  since: number,
  /** The holder that took this shard's place. */
  successor: optional(text),
  /** It has no successor, but the shard did hold the span once. */
  wasHeld: optional(flag),
  /** Earlier holders, which may still forward requests. */
  callers: ids,
});
export type Tenure = z.infer<typeof tenure>;

/** Spans that change holders in the same way. */
const transfer = z.object({
  spans: list(span),
  from: ids,
  to: ids,
  /** Each receiver copies from each source but itself. */
  sources: ids,
  receivers: ids,
  /** True unless the old holders all vote and map one to one on the new. */
  reseats: flag,
});
export type Transfer = z.infer<typeof transfer>;

const batch = z.object({
  id: number,
  transfers: list(transfer),
  /** The pinned keys inside the ranges, which stay where they are. */
  pins: list(pin),
  /** A move of keys that ends their pins. */
  unpins: flag,
  /** Keep the newest of each record, rather than make an exact copy. */
  merges: flag,
  /** A shard that has not voted so long after it began to hold requests gives up, and serves again. */
  pauseMs: number,
});
export type Batch = z.infer<typeof batch>;

/** The shards that were abandoned, each with the sequence at which it was. */
const ousted = list(z.readonly(z.tuple([text, number])));

const directory = z.object({
  /** Of two directories, the one with the higher sequence counts. */
  sequence: number,
  url: text,
  policy,
  peers: list(peer),
  /** The peers that keep note of this shard's progress, and confirm it after a start. */
  witnesses: ids,
  /** All other shards of the ring. Only for a shard that keeps tables. */
  members: optional(ids),
  ousted,
  /** The version at which the ring went back to manual handoffs. */
  releasedAt: optional(number),
  /** The ring has, or has had, several replicas. */
  keepsTombstones: optional(flag),
  /** A write with a lower stamp is refused, since the tombstone that outranks it may expire. */
  floor: optional(text),
});
export type Directory = z.infer<typeof directory>;

const enrolment = z.object({
  directory,
  ring: text,
  /** Stands for the ring's hash and seed. */
  hashing: text,
  /** The two themselves, for a shard that keeps tables: it finds keys in rows, where no router has hashed them. */
  hash: optional(
    z.object({ name: z.enum(["murmur3", "siphash", "crc32", "md5"]), seed: z.union([number, text]) }),
  ),
  version: number,
  /** `ranges` is start, end, start, end, … */
  groups: list(z.object({ holders: ids, ranges: list(hash) })),
  pins: list(pin),
  /** The shard serves nothing until its next enrolment. */
  recovering: flag,
});
export type Enrolment = z.infer<typeof enrolment>;

export function rangesOf(bounds: readonly number[]): Span[] {
  return bounds.flatMap((start, i) => (i % 2 === 0 ? { start, end: bounds[i + 1] ?? start } : []));
}

/** Why a shard serves nothing. */
const bar = z.enum(["ousted", "outdated", "swapped", "recovering", "retired"]);
export type Bar = z.infer<typeof bar>;

/** What a shard says of itself if it keeps an application's tables, rather than records. */
const tables = z.object({
  /** Drawn when the database was set up. */
  database: text,
  idBlock: optional(number),
  warnings: list(text),
});
export type Tables = z.infer<typeof tables>;

const greeting = z.object({
  protocol: optional(number),
  tables: optional(tables),
  /** Names this run of the shard. Every other call must repeat it. */
  instance: optional(text),
  /** The instance that has last claimed the storage, if that is another. */
  rival: optional(text),
  /** It has just taken the storage back from another. */
  hadRival: optional(flag),
  isConfirmed: optional(flag),
  barred: optional(bar),
  /** Where a retired shard sends its requests. */
  movedTo: optional(text),
  /** Absent unless the shard is enrolled, as are the fields after it. */
  hashing: optional(text),
  ring: optional(text),
  policy: optional(policy),
  /** The latest version of the ring that it has acted on. */
  version: optional(number),
  /** What it knows of the shards for which it is a witness. */
  witnessed: optional(list(z.tuple([text, progress]))),
  ousted: optional(ousted),
  keepsTombstones: optional(flag),
  floor: optional(text),
  /** It has deleted the tombstones below this stamp. */
  expiredBelow: optional(text),
  tenures: optional(list(tenure)),
  sequence: number,
  peers: list(z.object({ id: text, url: text })),
  /** The batch on which it has voted yes and awaits the decision. */
  vote: optional(batch),
  progress: optional(progress),
});
export type Greeting = z.infer<typeof greeting>;

export const auditCursor = z.object({ peer: optional(text), after: optional(position) });
export type AuditCursor = z.infer<typeof auditCursor>;

const finding = z.object({
  problem: z.enum(["misplaced", "missing", "extra", "differs"]),
  key: text,
  id: text,
  /** The holder that the shard was compared with. */
  peer: optional(text),
});
export type Finding = z.infer<typeof finding>;

/** A misplaced record. Its value, in base64, travels only if it is to be moved. */
const stray = z.extend(position, { stamp: text, value: optional(z.nullable(text)) });
export type Stray = z.infer<typeof stray>;

const audit = z.object({
  records: number,
  /** A sample: `found` is their number. */
  findings: list(finding),
  found: number,
  /** Misplaced records that no handoff left, and that may be the only copy. */
  strays: list(stray),
  unreachable: optional(text),
  /** What a shard that keeps tables has found, and cannot mend by itself. */
  unmended: optional(text),
  next: optional(auditCursor),
});
export type Audit = z.infer<typeof audit>;

const nothing = z.object({});
const ofBatch = z.object({ batch: number });
const step = z.object({ next: optional(position) });

/** Each call of the control plane: its body, and its answer. Every answer also has the shard's `progress`. */
export const CONTROL_CALLS = {
  hello: [z.object({ claims: optional(flag), tenures: optional(flag) }), greeting],
  enrol: [enrolment, nothing],
  meet: [directory, nothing],
  halt: [nothing, nothing],
  retire: [z.object({ sequence: number, url: text }), nothing],
  refill: [
    z.object({
      peer,
      /** Given where the peer is this shard's own former address. */
      instance: optional(text),
      /** Only these, which the peer has handed off and still has. Default: all that the two hold together. */
      spans: optional(list(span)),
      /** The peers that it has been refilled from already. */
      earlier: ids,
      expiredBelow: optional(text),
      after: optional(position),
    }),
    step,
  ],
  measure: [
    z.object({ spans: list(span), recordsMax: number }),
    z.object({ records: number, bytes: number, isSampled: flag }),
  ],
  /** `dropsStrays`: the operator has given up the shard's misplaced records. */
  begin: [z.object({ batch, peers: list(peer), dropsStrays: optional(flag) }), nothing],
  copy: [ofBatch, z.object({ done: flag, records: number, bytes: number, waitsFor: optional(text) })],
  /** With `waitsFor` nothing is paused, and the batch goes back to copying. Only a batch of two shards may. */
  prepare: [ofBatch, z.object({ voted: flag, waitsFor: optional(text) })],
  commit: [z.object({ batch: number, version: number, policy }), nothing],
  abort: [ofBatch, nothing],
  sweep: [z.object({ batch: number, after: optional(position) }), step],
  audit: [
    z.object({
      stage: z.enum(["strays", "gather", "spread"]),
      repair: flag,
      withValues: optional(flag),
      dropsStrays: optional(flag),
      cursor: auditCursor,
    }),
    audit,
  ],
  deliver: [z.object({ strays: list(stray) }), z.object({ has: list(flag) })],
  discard: [z.object({ positions: list(position) }), nothing],
  expire: [z.object({ below: text, after: optional(position) }), step],
} as const;

export type ControlCall = keyof typeof CONTROL_CALLS;
export type BodyOf<Name extends ControlCall> = z.infer<(typeof CONTROL_CALLS)[Name][0]>;
export type AnswerOf<Name extends ControlCall> = z.infer<(typeof CONTROL_CALLS)[Name][1]>;
