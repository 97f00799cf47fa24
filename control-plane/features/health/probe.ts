import {
  failureIn,
  failureOfThrown,
  type GatewayFailure,
  isCallLimit,
  isFromCache,
} from "../../../protocol/gateway.ts";
import { PROBE_HEADER, REQUEST_ID_HEADER, withFreshParameter } from "../../../protocol/names.ts";
import { probeTarget } from "../../../ring/build/reach.ts";
import type { Shard } from "../../../ring/spec.ts";
import type { Plane } from "../../core/plane.ts";
import type { Candidate } from "./watch.ts";

/** What may answer a probe in the shard's place. That proves nothing, and later probes go round it. */
export type Obstacle = "cache" | "router";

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
export async function probe(plane: Plane, candidate: Candidate): Promise<Finding | Obstacle | undefined> {
  const { timeoutMs } = candidate.watch.health;
  const aborter = new AbortController();
  const answered = ask(plane, candidate, aborter.signal).catch((error) =>
    isCallLimit(error) ? undefined : unreached(failureOfThrown(error)),
  );
  const timedOut = plane.world
    .sleep(timeoutMs)
    .then((): Finding => ({ isGood: false, detail: `did not answer in ${timeoutMs} ms` }));
  const finding = await Promise.race([answered, timedOut]);
  // Frees the connection, whether it waits for headers or holds a body that nobody will read.
  aborter.abort();
  return finding;
}

async function ask(
  plane: Plane,
  { watch, shard, verdict: { obstacles = [] } }: Candidate,
  signal: AbortSignal,
): Promise<Finding | Obstacle> {
  // A local runtime ignores `resolveOverride`. So does Cloudflare, for a control plane outside the ring's zone,
  // and then the probe comes to the router, which refuses it by its header.
  const isDirect = plane.settings.reachesAnyAddress || obstacles.includes("router");
  const { url, cf } = isDirect ? { url: shard.url, cf: undefined } : probeTarget(watch.spec, shard);
  const init = {
    headers: { "user-agent": "Ringway-Health", ...(cf && { [PROBE_HEADER]: "1" }) },
    cf,
    signal,
  };
  const { path } = watch.health;
  const target = obstacles.includes("cache") ? withFreshParameter(path) : path;
  const response = await plane.callShard(watch.ring, { ...shard, url }, target, init);
  const { status, headers } = response;
  if (cf && headers.has(REQUEST_ID_HEADER)) return "router";
  if (isFromCache(headers)) return "cache";
  const failure = await failureIn(response, "GET");
  return failure ? unreached(failure) : { isGood: status < 400, detail: `answered ${status}` };
}

function unreached({ cause }: GatewayFailure): Finding {
  return { isGood: false, detail: `could not be reached: ${cause}` };
}
