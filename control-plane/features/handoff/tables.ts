// The rules for shards that keep an application's tables.
import type { Tables } from "../../../protocol/handoff.ts";
import type { Spec } from "../../../ring/spec.ts";
import { pendingLayout } from "../../core/state/ring-state.ts";
import type { Roster } from "./roster.ts";
import type { Member } from "./state.ts";

export function keepsTables({ state }: Roster): boolean {
  return [...state.members.values()].some(({ tables }) => tables !== undefined);
}

/** The removal of such a shard waits for its sweep, which ends only once the tenants that signed up there have left too. */
export function isEmptying({ ring }: Roster, { address, tables, leftovers }: Member): boolean {
  const staged = pendingLayout(ring);
  return (
    Boolean(staged && tables && leftovers) && !staged?.layout.spec.shards.some(({ id }) => id === address.id)
  );
}

/** Why a shard that has greeted with `tables`, or with none, cannot be in the ring. It follows "it". */
export function whyUnfit(
  roster: Roster,
  id: string,
  tables: Tables | undefined,
  spec: Spec,
): string | undefined {
  const others = roster.present.filter((other) => other.address.id !== id && other.instance !== undefined);
  const unlike = others.find((other) => Boolean(other.tables) !== Boolean(tables));
  if (unlike) {
    const [own, theirs] = tables ? ["tables", "records"] : ["records", "tables"];
    return `keeps ${own}, and shard ${unlike.address.id} keeps ${theirs}; a ring cannot have both`;
  }
  if (!tables) return undefined;
  if (spec.replicas > 1)
    return "keeps tables, which have one holder: set replicas to 1, and use the database's own replicas";

  const { idBlock, database } = tables;
  const twin = others.find((other) => other.tables?.database === database);
  if (twin) return `has the database of shard ${twin.address.id}, or a copy of it; give it an empty one`;
  if (idBlock === undefined) return undefined;
  const used = roster.state.idBlocks?.[idBlock];
  const user =
    others.find((other) => other.tables?.idBlock === idBlock)?.address.id ??
    (used && used.database !== database ? `${used.shard} on another database` : undefined);
  return (
    user &&
    `has id block ${idBlock}, as shard ${user} has or had, so their ids would collide; run "ringway agent setup" on it with another --id-block`
  );
}

/** A block stays taken after its shard has left, since its ids live on. */
export function takeIdBlock({ state }: Roster, shard: string, tables: Tables | undefined): void {
  if (tables?.idBlock !== undefined)
    state.idBlocks = { ...state.idBlocks, [tables.idBlock]: { shard, database: tables.database } };
}
