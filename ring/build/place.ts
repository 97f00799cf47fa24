import type { Spec } from "../spec.ts";
import { placeBalanced } from "./balanced/index.ts";
import type { Layout, Placed } from "./layout.ts";
import { asSlots } from "./placements/adopt.ts";
import { nginxModulo } from "./placements/nginx.ts";
import { pointRing } from "./placements/point-ring.ts";
import { rendezvous } from "./placements/rendezvous.ts";
import { POINT_SCHEMES } from "./placements/schemes.ts";

export { placementErrors } from "./placements/errors.ts";

/** The table for a spec that has passed `placementErrors`. Only that of `balanced` depends on `previous`. */
export function place(spec: Spec, previous?: Layout): Placed {
  switch (spec.placement) {
    case "balanced":
      return placeBalanced(spec, previous?.table.points ? asSlots(previous, spec) : previous);
    case "rendezvous":
      return { table: rendezvous(spec, previous) };
    case "nginx-modulo":
      return { table: nginxModulo(spec.shards) };
    default:
      return { table: pointRing(spec.shards, POINT_SCHEMES[spec.placement]!) };
  }
}
