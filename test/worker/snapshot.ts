import { encodeRing, encodeSnapshot, type Publication } from "../../ring/build/snapshot.ts";
import { buildRing, type SpecInput } from "../../ring/index.ts";

export type RingInput = SpecInput & { publish?: Pick<Publication, "arriving" | "failing" | "paused"> };

/** A snapshot as the control plane would publish it, with every ring at `version`. */
export async function snapshotOf(rings: Record<string, RingInput>, version = 1): Promise<ArrayBuffer> {
  const encoded = Object.entries(rings).map(([name, { publish, ...spec }]) =>
    encodeRing({ name, version, layout: buildRing(spec), ...publish }),
  );
  return encodeSnapshot(version, await Promise.all(encoded));
}
