// The figures of `status` in Prometheus's text format, version 0.0.4.
import { maySee } from "../../api/access/permissions.ts";
import type { Call } from "../../api/call.ts";
import type { Status } from "../../api/feature.ts";
import { streamOf } from "../../api/messages.ts";
import type { RingState } from "../../core/state/ring-state.ts";

type Value = number | boolean | null | undefined;
/** Further labels, each with its leading comma, and the value. Names and ids have nothing to escape. */
type Series = readonly [labels: string, value: Value];
type Family = readonly [name: string, help: string, series: (ring: Status) => Series[]];
type ShardStatus = Status["shards"][number];

const ofRing =
  (read: (ring: Status) => Value): Family[2] =>
  (ring) => [["", read(ring)]];
const ofShards =
  (read: (shard: ShardStatus) => Value): Family[2] =>
  (ring) =>
    ring.shards.map((shard) => [`,shard="${shard.id}"`, read(shard)]);

function latencies(labels: string, rates: ShardStatus["traffic"] | null): Series[] {
  return Object.entries(rates?.latencyMs ?? {}).map(([stat, ms]) => [`${labels},stat="${stat}"`, ms / 1000]);
}

const FAMILIES: readonly Family[] = [
  ["ring_version", "The committed version.", ofRing((ring) => ring.version)],
  ["ring_published_version", "The version written to KV.", ofRing((ring) => ring.publishedVersion)],
  [
    "ring_publishing_current",
    "1 if KV has every change.",
    ofRing((ring) => ring.publishing.state === "current"),
  ],
  [
    "ring_version_seen_share",
    "The fraction of recent requests routed by each version seen at the edge.",
    (ring) => ring.traffic?.versionsSeen.map(({ version, share }) => [`,version="${version}"`, share]) ?? [],
  ],
  [
    "ring_handoff_slots_left",
    "Slots that a staged change has yet to move.",
    ofRing((ring) => ring.handoff?.slotsLeft ?? 0),
  ],
  ["ring_requests_total", "Requests, estimated from samples.", ofRing((ring) => ring.traffic?.requests ?? 0)],
  ["ring_missing_key_total", "Requests with no key.", ofRing((ring) => ring.traffic?.missingKey ?? 0)],
  ["ring_latency_seconds", "Recent time to shards' response headers.", (ring) => latencies("", ring.traffic)],
  [
    "ring_report_age_seconds",
    "Since a router last reported.",
    ofRing(({ traffic }) => traffic && traffic.ageMs / 1000),
  ],
  [
    "ring_load_peak_ratio",
    "The busiest shard's load over its fair share.",
    ofRing((ring) => ring.load?.peak),
  ],
  ["ring_spread_keys", "Keys that several shards share.", ofRing((ring) => ring.spread.length)],
  ["ring_prober_suspect", "1 if most probes fail.", ofRing((ring) => ring.healthChecks?.suspect)],
  ["shard_weight", "Its weight.", ofShards((shard) => shard.weight)],
  ["shard_slot_share", "Its fraction of all slot copies.", ofShards((shard) => shard.share)],
  ["shard_down", "1 if an operator has marked it down.", ofShards((shard) => shard.down)],
  [
    "shard_healthy",
    "1 if it passes its health checks, 0 if it fails them, absent if unknown.",
    ofShards(({ health }) => (health === "unknown" ? undefined : health === "up")),
  ],
  [
    "shard_requests_total",
    "Calls to it, estimated from samples.",
    ofShards((shard) => shard.traffic?.requests ?? 0),
  ],
  [
    "shard_errors_total",
    "Calls answered with 5xx, or not at all.",
    ofShards((shard) => shard.traffic?.errors ?? 0),
  ],
  [
    "shard_latency_seconds",
    "Recent time to its response headers.",
    (ring) => ring.shards.flatMap(({ id, traffic }) => latencies(`,shard="${id}"`, traffic)),
  ],
  ["shard_load_ratio", "Its load over what its weight is due.", ofShards((shard) => shard.load)],
];

function* lines(rings: readonly Status[]): Generator<string> {
  for (const [suffix, help, seriesOf] of FAMILIES) {
    const name = `ringway_${suffix}`;
    yield `# HELP ${name} ${help}\n# TYPE ${name} ${name.endsWith("_total") ? "counter" : "gauge"}\n`;
    yield rings
      .flatMap((status) =>
        seriesOf(status)
          .filter(([, value]) => value !== undefined && value !== null)
          .map(([labels, value]) => `${name}{ring="${status.ring}"${labels}} ${Number(value)}\n`),
      )
      .join("");
  }
}

export function metrics(
  statusOf: (ring: RingState) => Status,
  { plane, caller }: Call<"GET /v1/metrics">,
): Response {
  const rings = plane.rings.all().filter((ring) => maySee(caller, ring.name));
  return new Response(streamOf(lines(rings.map(statusOf))), {
    headers: { "content-type": "text/plain; version=0.0.4; charset=utf-8", "cache-control": "no-store" },
  });
}
