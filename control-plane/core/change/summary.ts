// What history says of a version.
import type { Plan } from "../../../ring/build/plan.ts";
import type { Loss } from "../hooks.ts";
import type { Proposal } from "./proposal.ts";

const ITEMS_MAX = 5;

/** The first few of `count` items. */
export function abridged(items: readonly string[], separator = ", ", count = items.length): string {
  const more = count - ITEMS_MAX;
  return items.slice(0, ITEMS_MAX).join(separator) + (more > 0 ? ` and ${more} more` : "");
}

export function summarise({ summary, result, plan }: Proposal): string {
  if (summary !== undefined) return summary;
  if (result === "created")
    return `created with ${plan.shards.length} ${plan.shards.length === 1 ? "shard" : "shards"}`;
  if (result === "deleted") return "deleted";
  const items = [
    ...plan.changes.slice(0, ITEMS_MAX).map(describeChange),
    ...plan.pins.slice(0, ITEMS_MAX).map(describePin),
  ];
  return abridged(items, ", ", plan.changes.length + plan.pinCount) || "moved slots";
}

export function describeLosses(losses: readonly Loss[]): string {
  return abridged(losses.map(({ shard, detail }) => `${shard} (${detail})`));
}

function describeChange({ action, shard, field, after }: Plan["changes"][number]): string {
  if (action !== "change") return `${action} ${shard}`;
  if (field === "down") return `${shard} ${after ? "down" : "up"}`;
  const name = shard === undefined ? field : `${shard}.${field}`;
  return typeof after === "number" && field !== "seed" ? `set ${name} to ${after}` : `set ${name}`;
}

function describePin({ key, pin }: Plan["pins"][number]): string {
  return pin === null ? `unpin ${key.slice(0, 60)}` : `pin ${key.slice(0, 60)} to ${pin}`;
}
