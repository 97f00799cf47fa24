// Who does what when a span changes holders, and when a holder that is away can be done without.
import type { Policy, Transfer } from "../../../protocol/handoff.ts";

export interface Circumstances {
  readonly policy: Policy;
  /** The whole ring changes in one batch, from which every holder comes out up to date. */
  readonly isAtOnce: boolean;
  /** It does not answer, or its disk is damaged. */
  isAway(id: string): boolean;
  /** The operator has agreed to go on without it. */
  isAbandoned(id: string): boolean;
}

export interface Roles extends Omit<Transfer, "spans"> {
  readonly voters: readonly string[];
  readonly absent: readonly string[];
  /** Those of the absent that only the operator's consent lets it do without. */
  readonly abandoned: readonly string[];
}

/** The holders after one step from `from` to `to`. It replaces one holder, so old and new majorities overlap. */
export function nextHolders(
  from: readonly string[],
  to: readonly string[],
  { isAway, isAtOnce }: Circumstances,
): readonly string[] {
  const leavers = from.filter((id) => !to.includes(id));
  if (isAtOnce || leavers.length <= 1 || from.length !== to.length) return to;
  const leaver = leavers.find(isAway) ?? leavers.at(-1);
  return [...from.filter((id) => id !== leaver), ...to.filter((id) => !from.includes(id)).slice(0, 1)];
}

/** The holders that are away, and that may have the only copy of a write or may still serve stale routers. */
export function indispensable(
  holders: readonly string[],
  { policy: { writes, reads }, isAway }: Pick<Circumstances, "policy" | "isAway">,
): string[] {
  const absent = holders.filter(isAway);
  // Every majority includes one of the rest, who has the write and knows of the change.
  if (writes !== "primary" && reads === "majority") return absent.length > holders.length / 2 ? absent : [];
  return writes === "primary" && reads === "primary" ? absent.filter((id) => id === holders[0]) : absent;
}

export function rolesFor(
  from: readonly string[],
  to: readonly string[],
  circumstances: Circumstances,
): Roles | { readonly waitsFor: readonly string[] } {
  const { policy, isAway, isAbandoned } = circumstances;
  const abandoned = indispensable(from, circumstances);
  if (!abandoned.every(isAbandoned)) return { waitsFor: abandoned.filter((id) => !isAbandoned(id)) };

  const absent = from.filter(isAway);
  const present = from.filter((id) => !isAway(id));
  const isAnew = circumstances.isAtOnce || from.length !== to.length;
  const newcomers = isAnew ? to : to.filter((id) => !from.includes(id));
  let [sources, receivers] = [present, newcomers];
  if (policy.writes === "primary") {
    // The owner has every write. If it is abandoned, its heir's copy becomes the truth.
    const truth = [from[0], to[0], ...present].find((id) => id !== undefined && present.includes(id));
    sources = truth === undefined ? [] : [truth];
    receivers = [...new Set([...to.slice(0, 1), ...newcomers])].filter((id) => id !== truth);
  }
  if (receivers.some(isAway)) return { waitsFor: receivers.filter(isAway) };
  const voters = [...new Set([...present, ...receivers])];
  return { from, to, sources, receivers, voters, absent, abandoned, reseats: isAnew || absent.length > 0 };
}
