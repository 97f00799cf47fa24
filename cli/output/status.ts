// Rings, shards, health and traffic as text.
import type { Answer } from "../../client/index.ts";
import { abridged, bytes, count, duration, inline, percent, ratio, table } from "./format.ts";
import type { Line } from "./terminal.ts";

type Status = Answer<"GET /v1/rings/{ring}/status">;
type Listing = Answer<"GET /v1/rings">;
type ShardStatus = Status["shards"][number];

const HOT_SHOWN = 5;
const MOVES_SHOWN = 20;

const rate = (perSecond: number): string => (perSecond < 100 ? perSecond.toFixed(1) : count(perSecond));
const warning = (text: string): Line => [inline(text), "yellow"];

export function listingLines({ rings, deleted, publishing }: Listing): Line[] {
  const rows = rings.map(({ name, mode, version, shardCount, down, failing, staged, routes }) => [
    name,
    mode,
    String(version),
    count(shardCount),
    [down && `${down} down`, failing && `${failing} failing`, staged && "change staged"]
      .filter(Boolean)
      .join(", ") || "ok",
    routes.slice(0, 3).join(" ") + (routes.length > 3 ? ` and ${routes.length - 3} more` : ""),
  ]);
  return [
    ...publishingLines(publishing),
    ...(rings.length > 0
      ? table(["RING", "MODE", "VERSION", "SHARDS", "STATE", "ROUTES"], rows)
      : publishing.state === "blocked"
        ? []
        : ['There are no rings. Start with "ringway init".']),
    ...(deleted.length > 0 ? [`Deleted, with history kept: ${deleted.join(", ")}`] : []),
  ];
}

function publishingLines({ state, error = "" }: Listing["publishing"]): Line[] {
  if (state === "failing") return [[`Publishing to KV fails, and is being retried: ${error}`, "red"]];
  if (state !== "blocked") return [];
  return [
    [`Publishing is blocked: ${error}`, "red"],
    'Run "ringway restore" with a backup, or keep what KV has with "ringway snapshot adopt". "ringway snapshot overwrite" replaces it.',
  ];
}

export function statusLines(status: Status): Line[] {
  const { ring, mode, version, publishedVersion, publishing, traffic, shards } = status;
  const seen = traffic?.versionsSeen.map((each) => `${each.version} (${percent(each.share)})`).join(", ");
  const facts = [
    ["Version", `${version} committed, ${publishedVersion ?? "none"} published`],
    ["Seen at the edge", seen ? `${seen}, ${duration(traffic!.ageMs)} ago` : "no router has reported lately"],
    ...trafficFacts(status),
    ...(status.handoff ? [["Staged", handoffText(status)]] : []),
  ];
  return [
    [`Ring ${ring}: ${mode}, ${count(shards.length, "shard")}`, "bold"],
    ...publishingLines(publishing),
    ...warningLines(status),
    ...facts.map(([name, text]) => `  ${name!.padEnd(18)}${inline(text!)}`),
    "",
    ...shardLines(shards),
    ...pinMoveLines(status.pinMoves),
    ...addressMoveLines(status.addressMoves),
    ...(status.load ? hotLines(status.load) : []),
  ];
}

function warningLines({ warnings, healthChecks, kitErrors }: Status): Line[] {
  return [
    ...warnings.map(warning),
    ...(healthChecks?.suspect
      ? [warning("Most shards fail their probes, so the fault may be the prober's. Routers are not told.")]
      : []),
    ...kitErrors.map(({ shard, error }) => warning(`Shard ${shard}: ${error}`)),
  ];
}

function trafficFacts({ traffic, load, spread, rebalanced }: Status): string[][] {
  const facts: string[][] = [];
  if (traffic) {
    const { requestsPerSecond, errorsPerSecond, latencyMs, missingKey, missingKeyPerSecond } = traffic;
    const latency = latencyMs ? `, p50 ${count(latencyMs.p50)} ms, p99 ${count(latencyMs.p99)} ms` : "";
    facts.push([
      "Traffic, sampled",
      `${rate(requestsPerSecond)} requests/s, ${rate(errorsPerSecond)} errors/s${latency}`,
    ]);
    if (missingKey > 0)
      facts.push(["With no key", `${rate(missingKeyPerSecond)} requests/s, ${count(missingKey)} in all`]);
  }
  if (load)
    facts.push([
      "Load",
      `the busiest shard has ${ratio(load.peak)} its share of ${count(load.requests, "request")}`,
    ]);
  if (rebalanced)
    facts.push(["Rebalanced", `slots follow load, with ${count(spread.length, "hot key")} spread`]);
  return facts;
}

function handoffText(status: Status): string {
  const { version, arriving, leaving, paused } = status.handoff!;
  const listed = (verb: string, ids: readonly string[]): string[] =>
    ids.length > 0 ? [`${verb} ${ids.length > 5 ? count(ids.length, "shard") : ids.join(", ")}`] : [];
  return [
    `in version ${version}`,
    ...listed("adds", arriving),
    ...listed("removes", leaving),
    progressOf(status).detail,
    ...(paused ? ["writes are paused"] : []),
  ].join("; ");
}

/** How far what is staged has come. */
export function progressOf({ ring, handoff, pinMoves, addressMoves, kitErrors }: Status): {
  fraction: number;
  detail: string;
} {
  const trouble = [...addressMoves, ...kitErrors].find(({ error }) => error);
  const error = handoff?.error ?? (trouble && `shard ${trouble.shard}: ${trouble.error}`);
  const stalled = error ? `; held up by: ${error}` : "";
  if (!handoff) {
    const moving = [
      pinMoves.length > 0 && `${count(pinMoves.length, "pin")} to move`,
      addressMoves.length > 0 && `${count(addressMoves.length, "shard")} to move to a new address`,
    ];
    return { fraction: 0, detail: moving.filter(Boolean).join(", ") + stalled };
  }
  const {
    kind,
    steps,
    slotsLeft,
    slotsDone = 0,
    slotsTotal = slotsLeft,
    bytes: copied = 0,
    timeLeftMs,
  } = handoff;
  if (steps) {
    const nextMs = Math.max(0, Date.parse(steps.nextAt) - Date.now());
    return {
      fraction: steps.done / steps.count,
      detail: `${steps.done} of ${steps.count} steps, the next in ${duration(nextMs)}`,
    };
  }
  if (kind === "manual")
    return { fraction: 0, detail: `${count(slotsLeft, "slot")} to copy before "ringway commit ${ring}"` };
  const left = timeLeftMs && !error ? `, about ${duration(timeLeftMs)} left` : "";
  return {
    fraction: slotsDone / (slotsTotal || 1),
    detail: `${count(slotsDone)} of ${count(slotsTotal, "slot")}, ${bytes(copied)}${left}${stalled}`,
  };
}

function shardLines(shards: readonly ShardStatus[]): Line[] {
  const head = [
    "SHARD",
    "STATE",
    "HEALTH",
    "ZONE",
    "WEIGHT",
    "SHARE",
    "BY WEIGHT",
    "LOAD",
    "REQ/S",
    "ERR/S",
    "P99",
    "URL",
    "NOTE",
  ];
  const [title, ...rows] = table(head, shards.map(shardRow));
  const colourOf = ({ down, health }: ShardStatus): "red" | "yellow" | undefined =>
    health === "failing" ? "red" : down ? "yellow" : undefined;
  return [title ?? "There are no shards.", ...rows.map((row, i): Line => [row, colourOf(shards[i]!)])];
}

function shardRow(shard: ShardStatus): (string | undefined)[] {
  const { id, down, health, zone, weight, share, fairShare, load, traffic, url, reason, leaseExpiresAt } =
    shard;
  const lease =
    leaseExpiresAt && `lease ends in ${duration(Math.max(0, Date.parse(leaseExpiresAt) - Date.now()))}`;
  return [
    id,
    down ? "down" : "active",
    health,
    zone,
    String(weight),
    percent(share),
    percent(fairShare),
    load === undefined ? undefined : ratio(load),
    traffic && rate(traffic.requestsPerSecond),
    traffic && rate(traffic.errorsPerSecond),
    traffic?.latencyMs ? `${count(traffic.latencyMs.p99)} ms` : undefined,
    url,
    [health === "failing" && reason, lease].filter(Boolean).join("; "),
  ];
}

export function pinMoveLines(moves: Status["pinMoves"]): string[] {
  if (moves.length === 0) return [];
  const [shown, more] = abridged(moves, MOVES_SHOWN);
  const rows = shown.map(({ key, from, to, paused, by }) => [
    key,
    from ?? "-",
    to ?? "-",
    paused ? "paused" : "open",
    by,
  ]);
  return ["", ...table(["MOVING KEY", "FROM", "TO", "WRITES", "BY"], rows), ...more];
}

function addressMoveLines(moves: Status["addressMoves"]): string[] {
  if (moves.length === 0) return [];
  const [shown, more] = abridged(moves, MOVES_SHOWN);
  const rows = shown.map(({ shard, from, to, by, error }) => [shard, from, to, by, error]);
  return ["", ...table(["MOVING SHARD", "FROM", "TO", "BY", "HELD UP BY"], rows), ...more];
}

export function hotLines({ hotKeys, hotSlots }: NonNullable<Status["load"]>): string[] {
  const keys = hotKeys
    .slice(0, HOT_SHOWN)
    .map(({ hash, slot, share, shards }) => [String(hash), String(slot), percent(share), shards.join(", ")]);
  const slots = hotSlots
    .slice(0, HOT_SHOWN)
    .map(({ slot, share, shard }) => [String(slot), percent(share), shard]);
  return [
    table(["HOT KEY (HASH)", "SLOT", "LOAD", "SHARDS"], keys),
    table(["HOT SLOT", "LOAD", "SHARD"], slots),
  ].flatMap((lines) => (lines.length > 0 ? ["", ...lines] : []));
}
