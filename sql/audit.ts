// A shard's part in `ringway verify`, and in the size of a plan.
import { conflict } from "../origin/refusal.ts";
import type { AnswerOf, Audit, BodyOf } from "../protocol/handoff.ts";
import type { Key } from "./database.ts";
import type { Discovery } from "./discovery.ts";
import { absentees, dropDetours } from "./guests/homing.ts";
import { dropEmptyStrays, sortNewKeys } from "./guests/sorting.ts";
import { OLD_COPIES } from "./move/sweep.ts";
import { PAGE_KEYS, type TableShard } from "./shard.ts";

const FINDINGS_MAX = 20;
const NOTHING: Audit = { records: 0, findings: [], found: 0, strays: [] };

/** Reads the rows themselves, so it also finds those that came in past the fence. */
export async function audit(shard: TableShard, discovery: Discovery, order: BodyOf<"audit">): Promise<Audit> {
  const { keys } = shard.database;
  shard.requireService();
  if (shard.openMove && "batch" in shard.openMove)
    throw conflict("in_handoff", `shard ${shard.id} is in a handoff`);
  if (order.stage !== "strays") return NOTHING;
  const cursor = order.cursor.after?.id;
  const tables = cursor === undefined ? await discovery.requireKnown() : await shard.catalog.current();
  const { counts, table, next } = await tables.scan(Object.keys(tables.fences), cursor);
  await sortNewKeys(shard);

  const known = await keys.list(
    { states: ["held", "stray", "left", "leftover"], keys: [...counts.keys()] },
    counts.size,
  );
  const suspects = known.filter((key) => key.state !== "held" || !shard.isHome(key));
  // A guest may have gone home since its rows were read.
  const present = new Set(await tables.present(suspects.map(({ key }) => key)));
  const misplaced = suspects.filter(({ key }) => present.has(key));
  await keys.change(misplaced, { from: ["held", "left"], to: "stray", phase: shard.nonce });
  const found = order.repair ? await mend(shard, misplaced, order) : misplaced;
  return {
    records: [...counts.values()].reduce((sum, count) => sum + count, 0),
    found: found.length,
    findings: found.slice(0, FINDINGS_MAX).map(({ key }) => ({ problem: "misplaced", key, id: table })),
    strays: [],
    ...(next === undefined
      ? { unmended: await unmended(shard, order) }
      : { next: { after: { hash: 0, key: "", id: next } } }),
  };
}

/** Gives those that are mended. */
async function mend(shard: TableShard, misplaced: readonly Key[], order: BodyOf<"audit">): Promise<Key[]> {
  const { keys } = shard.database;
  const names = misplaced.map(({ key }) => key);
  await keys.changeAll({ states: ["leftover"], keys: names }, "spare");
  if (order.withValues) {
    await keys.changeAll({ states: ["stray"], keys: names }, "new");
    await sortNewKeys(shard);
  }
  if (order.dropsStrays) await keys.changeAll({ states: ["stray"], keys: names }, "spare");
  return keys.list({ states: [...OLD_COPIES, "guest", "held", "left"], keys: names }, names.length);
}

async function unmended(
  shard: TableShard,
  { repair, dropsStrays }: BodyOf<"audit">,
): Promise<string | undefined> {
  const members = shard.directory?.members ?? [];
  const lost = absentees(shard).filter(({ to }) => !members.includes(to));
  for (const { to, key } of repair && dropsStrays ? lost : []) await dropDetours(shard, to, [key]);
  await dropEmptyStrays(shard);
  return (await troublesOf(shard))[0];
}

/** What only the operator can mend. */
export async function troublesOf(shard: TableShard): Promise<string[]> {
  const { id, database, directory, state } = shard;
  const repair = `ringway verify ${state.profile.enrolled?.ring} --repair`;
  const strays = await database.keys.list({ states: ["stray"] }, 5);
  const lost = absentees(shard).filter(({ to }) => !directory?.members?.includes(to));
  const named = (some: readonly Pick<Key, "key">[]): string =>
    some
      .slice(0, 5)
      .map(({ key }) => JSON.stringify(key))
      .join(", ");
  const troubles: string[] = [];
  if (strays.length > 0) {
    troubles.push(
      `it has misplaced rows for tenants that other shards hold, such as ${named(strays)}. Give them new keys or delete them; or move those that their holders lack with "${repair} --rehome ${id}"; or archive them with "${repair} --abandon ${id}"`,
    );
  }
  if (lost[0]) {
    troubles.push(
      `tenants such as ${named(lost)} are still on shard ${lost[0].to}, where they signed up, and which has left the ring. Start it again, or give them up with "${repair} --abandon ${id}"`,
    );
  }
  return troubles;
}

/** Counts the rows of a sample of the keys, and scales that up. */
export async function measure(
  shard: TableShard,
  { spans, recordsMax }: BodyOf<"measure">,
): Promise<AnswerOf<"measure">> {
  shard.requireService();
  const { keys } = shard.database;
  const named = new Set(spans.map(({ key }) => key));
  const except = [...shard.state.tenures.pins.keys()].filter((key) => !named.has(key));
  const filter = { states: ["held", "leaving"], within: { spans, except } } as const;
  const [sample, total] = await Promise.all([keys.list(filter, PAGE_KEYS), keys.count(filter)]);
  const tables = await shard.catalog.current();
  const size = await tables.measure(
    sample.map(({ key }) => key),
    recordsMax,
  );
  const scale = total / Math.max(1, sample.length);
  return {
    records: Math.round(size.records * scale),
    bytes: Math.round(size.bytes * scale),
    isSampled: size.isSampled || scale > 1,
  };
}
