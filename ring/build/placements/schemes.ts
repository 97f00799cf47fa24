import type { PlacementName } from "../../spec.ts";
import { hashring, libketama } from "./ketama.ts";
import { nginx } from "./nginx.ts";
import type { PointScheme } from "./point-ring.ts";

/** The placements that are rings of points. */
export const POINT_SCHEMES: Partial<Record<PlacementName, PointScheme>> = { nginx, libketama, hashring };
