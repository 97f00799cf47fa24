// Misplaced records that no handoff left. A holder that lacks one may never have had it, or may have deleted it.
import type { Stray } from "../../../protocol/handoff.ts";
import { messageOf } from "../../core/problem.ts";
import type { Context } from "./context.ts";
import { holdersOfKey } from "./holdings.ts";
import type { Member } from "./state.ts";

/** Leaves room for the other calls of the request. The rest wait for the next repair. */
const HOLDERS_MAX = 10;

/** Deletes those that are given up, or that every holder has as new. Returns how many stay. */
export async function settleStrays(
  { roster, line }: Context,
  member: Member,
  strays: readonly Stray[],
  { abandon, rehome }: { readonly abandon: readonly string[]; readonly rehome: readonly string[] },
): Promise<number> {
  const { id } = member.address;
  const spare = new Set(strays);
  const byHolder = new Map<string, Stray[]>();
  for (const stray of abandon.includes(id) && !rehome.includes(id) ? [] : strays) {
    for (const holder of holdersOfKey(roster.ring.layout, stray.key, stray.hash))
      if (!byHolder.get(holder)?.push(stray)) byHolder.set(holder, [stray]);
  }
  for (const [place, [holder, share]] of [...byHolder].entries()) {
    const ask = (): Promise<{ readonly has: readonly boolean[] }> =>
      line.call(roster.member(holder), "deliver", { strays: share }).catch((cause: unknown) => {
        throw new Error(
          `its misplaced records could not be compared with shard ${holder}: ${messageOf(cause)}`,
          { cause },
        );
      });
    const { has } = place < HOLDERS_MAX ? await ask() : { has: [] };
    for (const [index, stray] of share.entries()) if (!has[index]) spare.delete(stray);
  }
  if (spare.size > 0)
    await line.call(member, "discard", {
      positions: Array.from(spare, ({ hash, key, id }) => ({ hash, key, id })),
    });
  return strays.length - spare.size;
}
