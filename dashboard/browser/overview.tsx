import type { JSX } from "preact";
import { useLayoutEffect } from "preact/hooks";
import { ringLink } from "./address.ts";
import type { RingList } from "./api.ts";
import { byName, count, some } from "./format.ts";
import { Frame } from "./frame.tsx";
import { Fact } from "./parts/card.tsx";
import { State } from "./parts/notice.tsx";
import { PublishingNotice } from "./publishing.tsx";
import { sum } from "./totals.ts";
import { useLive } from "./use-live.ts";

type Ring = RingList["rings"][number];

export function Overview({ opensOnlyRing }: { readonly opensOnlyRing: boolean }): JSX.Element {
  const live = useLive((client) => client.call("GET /v1/rings"));
  const list = live.data;
  const only = opensOnlyRing && list?.rings.length === 1 ? list.rings[0]!.name : undefined;
  useLayoutEffect(() => {
    if (only) location.replace(ringLink(only));
  }, [only]);

  return (
    <Frame title="Rings" live={live}>
      {list && !only && (
        <>
          <h1>Rings</h1>
          <PublishingNotice {...list.publishing} />
          {list.rings.length > 0 ? <Rings rings={list.rings} /> : <NoRings />}
          {list.deleted.length > 0 && (
            <p class="deleted">
              Deleted, and kept in history:
              {list.deleted.map((name) => (
                <a key={name} href={ringLink(name)}>
                  {name}
                </a>
              ))}
            </p>
          )}
        </>
      )}
    </Frame>
  );
}

function Rings({ rings }: Pick<RingList, "rings">): JSX.Element {
  const urgency = ({ failing, down, staged }: Ring): number => (failing > 0 ? 2 : down > 0 || staged ? 1 : 0);
  const ordered = rings.toSorted((a, b) => urgency(b) - urgency(a) || byName(a.name, b.name));
  return (
    <>
      <dl class="facts totals card">
        <Fact label="Rings">{count(rings.length)}</Fact>
        <Fact label="Shards">{count(sum(rings, (ring) => ring.shardCount))}</Fact>
        <Fact label="Failing">{count(sum(rings, (ring) => ring.failing))}</Fact>
        <Fact label="Marked down">{count(sum(rings, (ring) => ring.down))}</Fact>
        <Fact label="Rings moving keys">{count(rings.filter((ring) => ring.staged).length)}</Fact>
      </dl>
      <ul class="rings">
        {ordered.map((ring) => (
          <RingCard key={ring.name} {...ring} />
        ))}
      </ul>
    </>
  );
}

function RingCard(ring: Ring): JSX.Element {
  const { name, mode, shardCount, version, routes, failing, down, staged } = ring;
  const isPublished = ring.publishedVersion === version;
  return (
    <li class="card">
      <h2>
        <a href={ringLink(name)}>{name}</a>
      </h2>
      <p class="note">
        {mode === "cache" ? "Cache" : "Store"} · {count(shardCount, "shard")} · version {version}
      </p>
      <p>
        <code>{some(routes, 2)}</code>
      </p>
      <p class="states">
        {failing > 0 && <State tone="bad">{count(failing)} failing</State>}
        {down > 0 && <State tone="warn">{count(down)} marked down</State>}
        {staged && <State tone="info">Moving keys</State>}
        {!isPublished && <State tone="info">Not yet published</State>}
        {failing + down === 0 && !staged && isPublished && <State tone="good">No warnings</State>}
      </p>
    </li>
  );
}

function NoRings(): JSX.Element {
  return (
    <section class="card empty">
      <h2>No rings yet</h2>
      <p>A ring is a set of shards and the rule that picks one. Write a spec and apply it:</p>
      <pre>{`export RINGWAY_URL=${location.origin} RINGWAY_TOKEN=…\nnpx ringway init\nnpx ringway apply RING -f FILE`}</pre>
      <p>It will appear here by itself.</p>
    </section>
  );
}
