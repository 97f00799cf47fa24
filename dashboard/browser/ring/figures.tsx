import type { JSX } from "preact";
import type { RingView, Status } from "../api.ts";
import { duration, figure, percent, some, times } from "../format.ts";
import { Fact } from "../parts/card.tsx";
import { Time } from "../parts/time.tsx";
import { greatest } from "../totals.ts";

const NONE = "–";
const PUBLISHING = {
  pending: "A write is pending",
  failing: "Publishing is failing",
  blocked: "Publishing is blocked",
};

export function Figures({ status }: Pick<RingView, "status">): JSX.Element {
  const { traffic, load, shards, rebalanced } = status;
  const fullest = greatest(shards, ({ share, fairShare }) => (fairShare > 0 ? share / fairShare : 0));
  const busiest =
    load && shards.reduce((most, shard) => ((shard.load ?? 0) > (most.load ?? 0) ? shard : most));
  const latency = traffic?.latencyMs;
  return (
    <div class="figures">
      <h2>Traffic</h2>
      <dl class="facts">
        <Fact label="Requests">{perSecond(traffic?.requestsPerSecond)}</Fact>
        <Fact label="Errors">{perSecond(traffic?.errorsPerSecond)}</Fact>
        <Fact label="Median latency" note={latency && `p99 ${figure(latency.p99)} ms`}>
          {latency ? `${figure(latency.p50)} ms` : NONE}
        </Fact>
      </dl>
      <h2>Balance</h2>
      <dl class="facts">
        <Fact label="Fullest shard" note={rebalanced ? "Slots follow load" : "Slots, for its weight"}>
          {times(fullest)}
        </Fact>
        <Fact label="Busiest shard" note={busiest && `${busiest.id}, for its weight`}>
          {load ? times(load.peak) : NONE}
        </Fact>
        <Fact label="Requests with no key">{perSecond(traffic?.missingKeyPerSecond)}</Fact>
      </dl>
      <h2>Version</h2>
      <Versions {...status} />
      <p class="note source">
        {traffic ? (
          <>
            Traffic is estimated from routers' samples of the last {duration(traffic.windowMs)}. The latest
            came <Time at={traffic.reportedAt} />. Routers that did not report may hold other versions.
          </>
        ) : (
          "No router has reported yet. Figures appear once requests flow."
        )}
      </p>
    </div>
  );
}

function perSecond(rate: number | undefined): JSX.Element | string {
  if (rate === undefined) return NONE;
  return (
    <>
      {figure(rate)}
      <small> /s</small>
    </>
  );
}

function Versions({ version, publishedVersion, publishing, traffic }: Status): JSX.Element {
  const seen = traffic?.versionsSeen ?? [];
  const shares = seen.map((each) => `${percent(each.share)}\u00a0v${each.version}`);
  return (
    <dl class="facts">
      <Fact label="Committed">v{version}</Fact>
      <Fact label="Published to KV" note={publishing.state !== "current" && PUBLISHING[publishing.state]}>
        {publishedVersion === null ? NONE : `v${publishedVersion}`}
      </Fact>
      <Fact label="Seen at the edge" note={seen.length > 1 && some(shares, 3)}>
        {seen[0] ? `v${seen[0].version}` : NONE}
      </Fact>
    </dl>
  );
}
