// The columns of the table of shards.
import type { ComponentChildren } from "preact";
import type { ShardStatus, Status } from "../api.ts";
import { figure, percent, times } from "../format.ts";
import { Meter } from "../parts/meter.tsx";
import { State } from "../parts/notice.tsx";
import { Time } from "../parts/time.tsx";
import { greatest } from "../totals.ts";
import { healthOf, isOverloaded, stateOf } from "./shard-state.ts";

/** Room past the longest bar, so that a tick there can be seen. */
const HEADROOM = 1.15;

export interface Column {
  readonly title: string;
  readonly isNumber?: boolean;
  cell(shard: ShardStatus): ComponentChildren;
  /** The greatest comes first. */
  rank(shard: ShardStatus): number;
  /** What the filter matches. */
  words?(shard: ShardStatus): string;
}

/** Leaves out those for which the ring has no figures. */
export function columnsOf(status: Status): Column[] {
  return [
    stateColumn(status),
    healthColumn(status),
    { title: "Weight", isNumber: true, cell: ({ weight }) => weight, rank: ({ weight }) => weight },
    slotsColumn(status),
    ...(status.load ? [loadColumn(status)] : []),
    ...(status.traffic ? TRAFFIC_COLUMNS : []),
  ];
}

function stateColumn({ handoff }: Status): Column {
  const leaving = new Set(handoff?.leaving);
  return {
    title: "State",
    words: (shard) => `${stateOf(shard, leaving).text} ${shard.leaseExpiresAt ? "leased" : ""}`,
    rank: ({ id, down }) => (down ? 2 : Number(leaving.has(id))),
    cell(shard) {
      const { text, tone } = stateOf(shard, leaving);
      return (
        <>
          {tone === "plain" ? text : <State tone={tone}>{text}</State>}
          {shard.leaseExpiresAt && (
            <small>
              Lease ends <Time at={shard.leaseExpiresAt} isDue />
            </small>
          )}
        </>
      );
    },
  };
}

function healthColumn(status: Status): Column {
  return {
    title: "Health",
    words: (shard) => healthOf(shard, status).text,
    rank: ({ health }) => ["up", "unknown", "failing"].indexOf(health),
    cell(shard) {
      const { text, tone } = healthOf(shard, status);
      return (
        <>
          <State tone={tone}>{text}</State>
          {status.healthChecks && shard.health !== "up" && <small>{shard.reason}</small>}
        </>
      );
    },
  };
}

function slotsColumn({ shards }: Status): Column {
  const full = greatest(shards, ({ share, fairShare }) => Math.max(share, fairShare)) * HEADROOM;
  return {
    title: "Slots",
    rank: ({ share }) => share,
    cell: ({ share, fairShare }) => (
      <span class="gauge" title={`Its weight is due ${percent(fairShare)}`}>
        {percent(share)}
        <Meter kind="slots" value={share / full} due={fairShare / full} />
      </span>
    ),
  };
}

function loadColumn({ shards }: Status): Column {
  const full =
    Math.max(
      1,
      greatest(shards, ({ load = 0 }) => load),
    ) * HEADROOM;
  return {
    title: "Load",
    rank: ({ load = -1 }) => load,
    cell: ({ load, loadShare = 0 }) =>
      load === undefined ? (
        "–"
      ) : (
        <span class="gauge" title={`${percent(loadShare)} of the ring's load`}>
          {times(load)}
          <Meter kind={isOverloaded(load) ? "hot" : "load"} value={load / full} due={1 / full} />
        </span>
      ),
  };
}

function figureColumn(title: string, figureOf: (shard: ShardStatus) => number | undefined): Column {
  return {
    title,
    isNumber: true,
    rank: (shard) => figureOf(shard) ?? -1,
    cell(shard) {
      const value = figureOf(shard);
      return value === undefined ? "–" : figure(value);
    },
  };
}

const TRAFFIC_COLUMNS = [
  figureColumn("Requests/s", ({ traffic }) => traffic?.requestsPerSecond),
  figureColumn("Errors/s", ({ traffic }) => traffic?.errorsPerSecond),
  figureColumn("p99 ms", ({ traffic }) => traffic?.latencyMs?.p99),
];
