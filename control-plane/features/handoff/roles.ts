// Who does what when a span changes holders, and when a dead holder can be done without.
import type { Transfer } from "../../../protocol/handoff.ts";
import type { Spec } from "../../../ring/spec.ts";
import { needsOneOwner } from "./desk.ts";

export interface Circumstances {
  readonly spec: Spec;
  /** The whole ring changes in one batch, from which every holder comes out up to date. */
  readonly isAtOnce: boolean;
  isDead(id: string): boolean;
  /** The operator is taking all ownership from it, and it has been dead for long enough. */
  mayOust(id: string): boolean;
  /** The operator has agreed to lose what only it has. */
  isAbandoned(id: string): boolean;
}

export interface Roles extends Omit<Transfer, "spans"> {
  readonly voters: readonly string[];
  readonly absent: readonly string[];
  /** An owner that is replaced without its vote. */
  readonly ousts?: string;
}

/** The holders after one step from `from` to `to`. It replaces one holder, so old and new majorities overlap. */
export function nextHolders(
  from: readonly string[],
  to: readonly string[],
  { isDead, isAtOnce }: Circumstances,
): readonly string[] {
  const leavers = from.filter((id) => !to.includes(id));
  if (isAtOnce || leavers.length <= 1 || from.length !== to.length) return to;
  const leaver = leavers.find(isDead) ?? leavers.at(-1)!;
  return [...from.filter((id) => id !== leaver), to.find((id) => !from.includes(id))!];
}

/** Undefined if the change must wait for a dead shard. */
export function rolesFor(
  from: readonly string[],
  to: readonly string[],
  circumstances: Circumstances,
): Roles | undefined {
  const { spec, isDead, mayOust, isAbandoned } = circumstances;
  const absent = from.filter(isDead);
  const present = from.filter((id) => !isDead(id));
  const owner = from[0]!;
  const ousts = needsOneOwner(spec) && isDead(owner) && to[0] !== owner ? owner : undefined;
  if (ousts !== undefined && !mayOust(ousts) && !isAbandoned(ousts)) return undefined;
  if (
    !survives(from, circumstances) &&
    !absent.every((id) => isAbandoned(id) || (id !== owner && spec.writes === "primary"))
  ) {
    return undefined;
  }

  const isAnew = circumstances.isAtOnce || from.length !== to.length;
  const newcomers = isAnew ? to : to.filter((id) => !from.includes(id));
  let [sources, receivers] = [present, newcomers];
  if (spec.writes === "primary") {
    // The owner has every write. If it is dead, its heir's copy becomes the truth.
    const truth = present.includes(to[0]!) && isDead(owner) ? to[0] : present[0];
    sources = truth === undefined ? [] : [truth];
    receivers = [...new Set([to[0]!, ...newcomers])].filter((id) => id !== truth);
  }
  if (receivers.some(isDead)) return undefined;
  const voters = [...new Set([...present, ...receivers])];
  return { from, to, sources, receivers, voters, absent, ousts, reseats: isAnew || absent.length > 0 };
}

/** Whether the holders that are alive have every acknowledged write among them. */
export function survives(
  holders: readonly string[],
  { spec, isDead }: Pick<Circumstances, "spec" | "isDead">,
): boolean {
  const alive = holders.filter((id) => !isDead(id)).length;
  if (spec.writes !== "primary") return alive >= holders.length / 2;
  return !isDead(holders[0]!) || (spec.shardsReplicate && alive > 0);
}
