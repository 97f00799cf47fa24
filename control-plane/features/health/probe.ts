import type { Health, Shard } from "../../../ring/spec.ts";
import { isOverCallLimit, type Plane } from "../../core/plane.ts";

export interface Finding {
  readonly isGood: boolean;
  /** Never an error's own text, which may quote the request. */
  readonly detail: string;
}

/** A probe through a binding that only the router has would fail a shard that routers can reach. */
export function canProbe(plane: Plane, { binding }: Shard): boolean {
  return binding === undefined || binding in plane.env;
}

/** The timeout starts here, so call it only when a connection is free. A call that the runtime refuses finds nothing. */
export async function probe(
  plane: Plane,
  ring: string,
  shard: Shard,
  health: Health,
): Promise<Finding | undefined> {
  const aborter = new AbortController();
  const init = { headers: { "user-agent": "Ringway-Health" }, signal: aborter.signal };
  const answered = plane.callShard(ring, shard, health.path, init).then(
    ({ status }): Finding => ({ isGood: status < 400, detail: `answered ${status}` }),
    (error): Finding | undefined =>
      isOverCallLimit(error) ? undefined : { isGood: false, detail: "could not be reached" },
  );
  const timedOut = plane.world
    .sleep(health.timeoutMs)
    .then((): Finding => ({ isGood: false, detail: `did not answer in ${health.timeoutMs} ms` }));
  const finding = await Promise.race([answered, timedOut]);
  // Frees the connection, whether it waits for headers or holds a body that nobody will read.
  aborter.abort();
  return finding;
}
