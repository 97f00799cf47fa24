import { memoized } from "../../ring/build/memoized.ts";
import { lookupOf } from "../../ring/build/ring.ts";
import { refuseIfAny } from "../../ring/build/spec/fields.ts";
import { keyError } from "../../ring/build/spec/schema.ts";
import { type Locator, locator, type Placement } from "../../ring/locate.ts";
import type { RingState } from "../core/state/ring-state.ts";

const locatorFor = memoized(
  ({ layout, failing }: RingState): Locator =>
    locator(lookupOf(layout, new Set(failing)), layout.spec.mode, (index) => layout.spec.shards[index]!.id),
);

export function locate(ring: RingState, keys: readonly string[], explain: boolean): Placement[] {
  const place = locatorFor(ring);
  return keys.map((key, i) => {
    const detail = keyError(key);
    if (detail !== undefined) refuseIfAny([{ pointer: `/keys/${i}`, detail }]);
    return place(key, explain);
  });
}
