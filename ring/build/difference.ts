import { dequal } from "dequal/lite";
import type { Shard, Spec } from "../spec.ts";

/** One line of a preview: a rule, a whole shard, or one field of a shard. */
export interface Change {
  readonly action: "add" | "change" | "remove";
  readonly shard?: string;
  readonly field?: string;
  readonly before?: unknown;
  readonly after?: unknown;
}

export function specChanges(before: Spec | undefined, after: Spec | undefined): Change[] {
  const changes = before && after ? fieldChanges({ ...before, shards: 0 }, { ...after, shards: 0 }) : [];
  const removed = new Map(before?.shards.map((shard): [string, Shard] => [shard.id, shard]));
  for (const shard of after?.shards ?? []) {
    const old = removed.get(shard.id);
    removed.delete(shard.id);
    if (old === undefined) changes.push({ action: "add", shard: shard.id, after: shard });
    else if (old !== shard)
      changes.push(...fieldChanges(old, shard).map((change) => ({ ...change, shard: shard.id })));
  }
  for (const shard of removed.values()) changes.push({ action: "remove", shard: shard.id, before: shard });
  return changes;
}

/** The changed fields that give every key another meaning or place. */
export function rekeyingFields(before: Spec, after: Spec): string[] {
  return (["mode", "key", "hash", "seed"] as const).filter((field) => !dequal(before[field], after[field]));
}

function fieldChanges(before: object, after: object): Change[] {
  const [old, next] = [before as Record<string, unknown>, after as Record<string, unknown>];
  return Object.keys({ ...old, ...next })
    .filter((field) => !dequal(old[field], next[field]))
    .map((field) => ({ action: "change", field, before: old[field], after: next[field] }));
}

/** Makes the same changes to another spec, leaving out those to a shard that it does not have. */
export function withChanges(spec: Spec, changes: readonly Change[]): Spec {
  const shards = new Map(spec.shards.map((shard) => [shard.id, shard]));
  let rules = spec;
  for (const { action, shard: id, field, after } of changes) {
    if (id === undefined) rules = patched(rules, { [field!]: after });
    else if (action === "add") shards.set(id, after as Shard);
    else if (action === "remove") shards.delete(id);
    else if (shards.has(id)) shards.set(id, patched(shards.get(id)!, { [field!]: after }));
  }
  return { ...rules, shards: [...shards.values()] };
}

/** A field patched with `null` or `undefined` is removed. */
export function patched<Fields extends object>(fields: Fields, patch: object): Fields {
  return Object.fromEntries(
    Object.entries({ ...fields, ...patch }).filter(([, value]) => value != null),
  ) as Fields;
}
