import type { Client } from "../../../client/index.ts";
import { type History, isRefusal, type RingDetail, type Status } from "../api.ts";
import { byName } from "../format.ts";

export interface RingData {
  /** Both absent when the ring does not exist. */
  readonly status?: Status;
  readonly ring?: RingDetail;
  /** Absent when it never did, or has been forgotten. */
  readonly history?: History;
}

/** One call, unless the ring has a new version. */
export async function readRing(client: Client, name: string, last: RingData | undefined): Promise<RingData> {
  const options = { params: { ring: name } };
  const status = await ifItExists(client.call("GET /v1/rings/{ring}/status", options));
  status?.shards.sort((a, b) => byName(a.id, b.id));
  if (status && status.version === last?.ring?.version && status.version === last.history?.version)
    return { ...last, status };
  const [ring, history] = await Promise.all([
    status && client.call("GET /v1/rings/{ring}", options),
    ifItExists(client.call("GET /v1/rings/{ring}/versions", options)),
  ]);
  return { status, ring, history };
}

function ifItExists<Value>(answer: Promise<Value>): Promise<Value | undefined> {
  return answer.catch((error) => (isRefusal(error, "ring_not_found") ? undefined : Promise.reject(error)));
}
