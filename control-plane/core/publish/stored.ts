import { SNAPSHOT_KEY } from "../../../protocol/names.ts";
import {
  laterFormatVersion,
  openRing,
  openSnapshot,
  type RingView,
  SnapshotError,
} from "../../../ring/snapshot/read.ts";
import type { Plane } from "../plane.ts";

/** The snapshot that KV shows. */
export interface Stored {
  readonly version: number;
  /** Absent when it is damaged, or a later release wrote it. */
  readonly rings?: readonly RingView[];
}

/** Older than any that we wrote, so it is repaired; but if we wrote none, it shows that routers may hold another's. */
const DAMAGED: Stored = { version: 1 };

export async function readStored(plane: Plane): Promise<Stored | undefined> {
  const buffer = await plane.env.RINGWAY_KV.get(SNAPSHOT_KEY, "arrayBuffer");
  if (buffer === null) return undefined;
  const laterVersion = laterFormatVersion(buffer);
  if (laterVersion !== undefined) return { version: laterVersion };
  try {
    const { version, rings } = await openSnapshot(buffer);
    return { version, rings: await Promise.all(rings.map(openRing)) };
  } catch (error) {
    if (error instanceof SnapshotError) return DAMAGED;
    throw error;
  }
}
