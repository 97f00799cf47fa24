import { addressChanges, withAddresses } from "../../../ring/build/addresses.ts";
import type { Layout } from "../../../ring/build/layout.ts";
import { memoized } from "../../../ring/build/memoized.ts";
import type { HistoryEntry, PendingRecord } from "./record.ts";

type Stored<Kind> = Readonly<Extract<PendingRecord, { kind: Kind }>>;

/** The ring is to have another layout. Its shards keep their live addresses on an automatic ring. */
export type PendingLayout = Omit<Stored<"layout">, "layout"> & { readonly layout: Layout };
export type PendingPin = Stored<"pin">;
/** A live shard of an automatic ring is to have another URL or binding. */
export type PendingAddress = Stored<"address">;
/** A change that is staged. A ring has one layout or any number of pins, and beside those, addresses. */
export type Pending = PendingLayout | PendingPin | PendingAddress;

/** A ring in memory. Never changed in place: each change makes another. */
export interface RingState {
  readonly name: string;
  readonly version: number;
  /** What routers go by. */
  readonly layout: Layout;
  readonly pending: readonly Pending[];
  readonly lastHolders: readonly [key: string, shard: string][];
  readonly formerAddresses: readonly [address: string, shard: string][];
  readonly failing: readonly string[];
}

/** Who makes a change, and why. */
export type Author = Pick<HistoryEntry, "by" | "reason">;

export function newRing(name: string, version: number, layout: Layout): RingState {
  return { name, version, layout, pending: [], lastHolders: [], formerAddresses: [], failing: [] };
}

export function isStore(ring: RingState): boolean {
  return ring.layout.spec.mode === "store";
}

/** Whether the control plane moves this ring's data itself. */
export function hasAutoHandoff(ring: RingState): boolean {
  return ring.layout.spec.handoff === "auto";
}

// Jobs ask after every request, and 10,000 pins may be moving.
const byKind = memoized((pending: readonly Pending[]) => ({
  layout: pending.find((change) => change.kind === "layout"),
  pins: pending.filter((change) => change.kind === "pin"),
  addresses: pending.filter((change) => change.kind === "address"),
}));

export function pendingLayout(ring: RingState): PendingLayout | undefined {
  return byKind(ring.pending).layout;
}

export function pendingPins(ring: RingState): readonly PendingPin[] {
  return byKind(ring.pending).pins;
}

export function pendingAddresses(ring: RingState): readonly PendingAddress[] {
  return byKind(ring.pending).addresses;
}

/** The live layout, and the staged one if there is one. */
export function bothLayouts(ring: RingState): Layout[] {
  const staged = pendingLayout(ring);
  return staged ? [ring.layout, staged.layout] : [ring.layout];
}

/** With no `next`, the change is dropped. */
export function replacePending(ring: RingState, change: Pending, next?: Pending): RingState {
  return { ...ring, pending: ring.pending.flatMap((each) => (each === change ? (next ?? []) : each)) };
}

/** Format 1 let a staged layout of an automatic ring carry a new address, which would go live with no fence. */
export function withAddressesApart(ring: RingState): RingState {
  const staged = pendingLayout(ring);
  const moved = staged && hasAutoHandoff(ring) ? addressChanges(ring.layout.spec, staged.layout.spec) : [];
  if (!staged || moved.length === 0) return ring;
  const layout = withAddresses(
    staged.layout,
    moved.map(({ from }) => from),
  );
  const { version, at, by, reason } = staged;
  const moves = moved.map(
    ({ to: { id, url, binding } }): Pending => ({
      kind: "address",
      shard: id,
      url,
      binding,
      version,
      at,
      by,
      reason,
      abandoned: [],
    }),
  );
  return { ...ring, pending: [...replacePending(ring, staged, { ...staged, layout }).pending, ...moves] };
}
