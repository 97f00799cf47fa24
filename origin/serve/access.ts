import type { Stamps } from "../../protocol/stamp.ts";
import { keepsTombstones } from "../ownership/enrolment.ts";
import { unavailable } from "../refusal.ts";
import type { Place } from "../scope.ts";
import type { Shard } from "../shard.ts";
import type { Visit } from "../visits.ts";

/** Leave to work on one key, until the handler returns. */
export interface Access extends Place {
  /** The key's holders, owner first, as this shard knows them. Empty on a ring with manual handoffs. */
  readonly holders: readonly string[];
  /** Whether other copies of a write may exist, or still arrive, so that a delete must leave a tombstone. */
  readonly replicated: boolean;
  /** The stamp for a record that now has `held`. Undefined if the write is no newer: skip it, and answer 2xx. */
  stamp(held?: string): string | undefined;
  /** Names a record that was changed. A write that names none is taken to have changed any of the key's. */
  wrote(id: string): void;
  /** Names a record that was read. Where holders disagree, a read that names none has all of the key's compared. */
  read(id: string): void;
}

/** `access` is undefined for a request with no key, such as a health check. */
export type Handler = (request: Request, access: Access | undefined) => Response | Promise<Response>;

interface Terms {
  readonly stamps: Stamps;
  /** The stamp that came with the request. */
  readonly given?: string;
  readonly idsRead?: Set<string>;
  /** The router has named other holders. On a manual ring nothing else tells the kit of them. */
  readonly hasCopies?: boolean;
}

export function accessFor(
  shard: Shard,
  visit: Visit,
  { stamps, given, idsRead, hasCopies = false }: Terms,
): Access {
  const { hash, key } = visit;
  const { state } = shard;
  return {
    hash,
    key,
    holders: (shard.directory && state.tenures.of(visit)?.holders) ?? [],
    replicated: keepsTombstones(state.profile.directory) || given !== undefined || hasCopies,
    stamp(held = ""): string | undefined {
      if (given !== undefined) return given > held ? given : undefined;
      const floor = state.profile.directory?.floor ?? "";
      return stamps.next(held > floor ? held : floor);
    },
    wrote(id: string): void {
      visit.isWrite = true;
      visit.changed.add(id);
    },
    read: (id) => void idsRead?.add(id),
  };
}

/** The tombstone that outranks so old a write may have expired. */
export function checkAboveFloor({ directory }: Shard, stamp: string | undefined): void {
  if (stamp !== undefined && stamp < (directory?.floor ?? ""))
    throw unavailable("stamp_too_old", "the write is older than the oldest that this shard takes");
}
