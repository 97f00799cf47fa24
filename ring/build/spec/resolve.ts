import type { HashName, PlacementName, Seed, Shard, Spec } from "../../spec.ts";
import { inTableOrder, type Layout } from "../layout.ts";
import { refuseIfAny } from "./fields.ts";
import { specErrors } from "./rules.ts";
import type { ParsedSpec } from "./schema.ts";

const PLACEMENT_HASH: Partial<Record<PlacementName, HashName>> = {
  nginx: "crc32",
  "nginx-modulo": "crc32",
  libketama: "md5",
  hashring: "md5",
};

/** What an operator wants of a ring: all of a layout that is not worked out. */
export type Wanted = Pick<Layout, "spec" | "pins">;

/** Gives 32 hex digits. */
export type DrawSeed = () => string;

/** Fills in what a spec leaves to its mode or to the previous ring, then checks it as a whole. */
export function resolveSpec(parsed: ParsedSpec, previous: Layout | undefined, drawSeed: DrawSeed): Wanted {
  const { $schema: _, pins: givenPins, shards, ...rules } = parsed;
  const required = PLACEMENT_HASH[rules.placement];
  const hash = rules.hash ?? required ?? previous?.spec.hash ?? "murmur3";
  if (required !== undefined && hash !== required) {
    refuseIfAny([{ pointer: "/hash", detail: `placement "${rules.placement}" hashes with ${required}` }]);
  }
  const isStore = rules.mode === "store";
  const seed = rules.seed ?? (previous?.spec.hash === hash ? previous.spec.seed : newSeed(hash, drawSeed));
  const spec: Spec = {
    ...rules,
    key: rules.key ?? (isStore ? [] : ["{path}"]),
    onMissingKey: rules.onMissingKey ?? (isStore ? "reject" : "spread"),
    reads: rules.reads ?? (rules.writes === "majority" ? "majority" : "primary"),
    hash,
    seed: typeof seed === "string" ? seed.toLowerCase() : seed,
    shards,
  };
  const pins = givenPins ? new Map(Object.entries(givenPins)) : (previous?.pins ?? new Map());
  return checked({ spec, pins }, previous);
}

/** Checks the rules between fields, while pointers still follow the given order, then sorts the shards. */
export function checked({ spec, pins }: Wanted, previous: Layout | undefined): Wanted {
  refuseIfAny(specErrors(spec, pins, previous));
  return { spec: { ...spec, shards: inTableOrder(spec.shards.map(tidy), spec.placement) }, pins };
}

/** One spelling for each meaning, so that equal specs compare equal. */
function tidy(shard: Shard): Shard {
  if (shard.down !== false) return shard;
  const { down: _, ...up } = shard;
  return up;
}

function newSeed(hash: HashName, drawSeed: DrawSeed): Seed {
  if (hash === "siphash") return drawSeed();
  return hash === "murmur3" ? Number.parseInt(drawSeed().slice(0, 8), 16) : 0;
}
