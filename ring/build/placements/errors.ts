import { NGINX_MODULO_VALUES } from "../../failover.ts";
import { RENDEZVOUS_SHARDS_MAX } from "../../limits.ts";
import type { Shard, Spec } from "../../spec.ts";
import { sum } from "../balanced/shares.ts";
import type { FieldError } from "../spec-error.ts";
import { hashedName } from "./nginx.ts";
import { labelOf } from "./point-ring.ts";
import { rendezvousSeed } from "./rendezvous.ts";
import { POINT_SCHEMES } from "./schemes.ts";

/** 10,000 shards of weight 1. With their index they take 14 MB of the snapshot. */
const POINTS_MAX = 1_600_000;

/** What the spec asks for that its placement cannot do. Pointers go by the order of `spec.shards`. */
export function placementErrors(spec: Spec): FieldError[] {
  const { placement } = spec;
  if (placement === "balanced") return [];
  const faults = [...(placement === "rendezvous" ? rendezvousFaults(spec) : foreignFaults(spec))];
  if (spec.rebalance === "auto") faults.push(["/rebalance", 'cannot move slots by load; use "balanced"']);
  if (placement !== "nginx-modulo") faults.push(...labelFaults(spec));
  return faults.map(([pointer, fault]) => ({ pointer, detail: `placement "${placement}" ${fault}` }));
}

type Fault = [pointer: string, fault: string];

function* rendezvousFaults({ shards, replicas }: Spec): Generator<Fault> {
  if (shards.length > RENDEZVOUS_SHARDS_MAX) {
    yield ["/shards", `takes at most ${RENDEZVOUS_SHARDS_MAX} shards, not ${shards.length}`];
  }
  const zoned = shards.findIndex((shard) => shard.zone !== undefined);
  if (replicas > 1 && zoned >= 0) {
    yield [`/shards/${zoned}/zone`, 'cannot keep replicas in separate zones; use "balanced"'];
  }
}

/** For the placements that copy another program. */
function* foreignFaults({ placement, shards, replicas, slotBits }: Spec): Generator<Fault> {
  if (replicas > 1) yield ["/replicas", 'has no replicas; use "balanced" or "rendezvous"'];
  if (slotBits !== undefined) yield ["/slotBits", "sets the size of its own table, so leave out slotBits"];
  const fractional = shards.findIndex((shard) => !Number.isInteger(shard.weight));
  if (fractional >= 0 && placement !== "hashring") {
    yield [`/shards/${fractional}/weight`, "takes only whole weights"];
  }
  const points = sum(POINT_SCHEMES[placement]?.counts(shards) ?? []);
  if (points > POINTS_MAX) {
    yield ["/shards", `needs ${points} points for these weights, and a snapshot holds ${POINTS_MAX}`];
  }
  const totalWeight = sum(shards.map((shard) => shard.weight));
  if (placement === "nginx-modulo" && totalWeight > NGINX_MODULO_VALUES) {
    yield ["/shards", `takes a total weight of at most ${NGINX_MODULO_VALUES}, not ${totalWeight}`];
  }
}

/** Two shards that hash alike would leave one of them with no keys. */
function* labelFaults({ placement, shards }: Spec): Generator<Fault> {
  const hashed = (shard: Shard): string | number => {
    if (placement === "rendezvous") return rendezvousSeed(shard);
    return placement === "nginx" ? hashedName(labelOf(shard)) : labelOf(shard);
  };
  const field = placement === "rendezvous" ? "id" : "label";
  const first = new Map<string | number, Shard>();
  for (const [index, shard] of shards.entries()) {
    const name = hashed(shard);
    const twin = first.get(name);
    if (twin)
      yield [
        `/shards/${index}/${field}`,
        `hashes the ${field}s of "${twin.id}" and "${shard.id}" alike; change one`,
      ];
    else first.set(name, shard);
  }
}
