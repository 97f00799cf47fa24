import type { Batch, Transfer } from "../../protocol/handoff.ts";
import { Scope } from "../scope.ts";

export function scopeOf(batch: Batch, concerns: (transfer: Transfer) => boolean = () => true): Scope {
  const pinned = new Set(batch.pins.map(({ key }) => key));
  return new Scope(
    batch.transfers.filter(concerns).flatMap(({ spans }) => spans),
    (key) => pinned.has(key),
  );
}

/** The shards in the other role wherever `self` is in `own`, and the spans that it shares with each. */
export function partnersOf(batch: Batch, self: string, own: "sources" | "receivers"): Map<string, Scope> {
  const other = own === "sources" ? "receivers" : "sources";
  const isOwn = (transfer: Transfer): boolean => transfer[own].includes(self);
  const ids = new Set(batch.transfers.filter(isOwn).flatMap((transfer) => transfer[other]));
  ids.delete(self);
  return new Map([...ids].map((id) => [id, scopeOf(batch, (one) => isOwn(one) && one[other].includes(id))]));
}
