import type { JSX } from "preact";
import { useContext, useState } from "preact/hooks";
import type { Outcome } from "../../../client/index.ts";
import { RINGS_LINK } from "../address.ts";
import type { RingDetail } from "../api.ts";
import { BeginContext, ChangeDialog, type Task } from "../change/dialog.tsx";
import { askNewShard } from "../change/questions.tsx";
import { count, some } from "../format.ts";
import { Frame } from "../frame.tsx";
import { useLive } from "../use-live.ts";
import { Figures } from "./figures.tsx";
import { HistoryCard } from "./history.tsx";
import { HotSpots } from "./hot-spots.tsx";
import { Locate } from "./locate.tsx";
import { AddressMoves, HandoffCard, PinMoves } from "./moving.tsx";
import { Picture } from "./picture.tsx";
import { type RingData, readRing } from "./read.ts";
import { Shards } from "./shards.tsx";
import { Warnings } from "./warnings.tsx";

export function RingPage({ name }: { readonly name: string }): JSX.Element {
  const live = useLive<RingData>((client, last) => readRing(client, name, last));
  const [task, setTask] = useState<Task>();
  const [done, setDone] = useState<Outcome>();
  const { status, ring, history } = live.data ?? {};

  const finish = (outcome: Outcome | undefined): void => {
    setTask(undefined);
    setDone(outcome);
    live.refresh();
  };
  return (
    <Frame title={name} live={live}>
      <BeginContext.Provider value={setTask}>
        {status && ring && (
          <>
            <Heading ring={ring} />
            <Warnings status={status} />
            {status.handoff && <HandoffCard status={status} handoff={status.handoff} />}
            {status.pinMoves.length > 0 && <PinMoves status={status} ring={ring} />}
            {status.addressMoves.length > 0 && <AddressMoves status={status} />}
            <section class="card summary-card" aria-label="Balance and traffic">
              <Picture status={status} ring={ring} />
              <Figures status={status} />
            </section>
            <Shards status={status} ring={ring} />
            <div class="columns">
              <div>
                <Locate ring={ring} status={status} />
                {history && <HistoryCard {...history} />}
              </div>
              <HotSpots status={status} ring={ring} />
            </div>
          </>
        )}
        {live.data && !status && <Missing name={name} history={history} />}
      </BeginContext.Provider>
      {task && <ChangeDialog task={task} ring={name} isCache={status?.mode === "cache"} onClose={finish} />}
      <div role="status">
        {done && (
          <p key={done.version} class="toast">
            {done.result === "staged" ? "Staged in" : "Committed as"} version {done.version}.
          </p>
        )}
      </div>
    </Frame>
  );
}

function Heading({ ring }: { readonly ring: RingDetail }): JSX.Element {
  const begin = useContext(BeginContext);
  const { mode, replicas, routes, key, onUnpinned } = ring.spec;
  return (
    <header class="heading">
      <div>
        <h1>{ring.name}</h1>
        <ul class="rules">
          <li>{mode === "cache" ? "Cache ring" : "Store ring"}</li>
          {replicas > 1 && <li>{count(replicas, "replica")}</li>}
          {ring.pinCount > 0 && <li>{count(ring.pinCount, "pin")}</li>}
          {onUnpinned === "reject" && <li>Pinned keys only</li>}
          <li>
            Routes <code>{some(routes, 3)}</code>
          </li>
          <li>
            Key <code>{some(key, 3)}</code>
          </li>
        </ul>
      </div>
      <button type="button" class="primary" onClick={() => begin(askNewShard(ring))}>
        Add a shard
      </button>
    </header>
  );
}

function Missing({ name, history }: Pick<RingData, "history"> & { readonly name: string }): JSX.Element {
  return (
    <>
      <h1>{name}</h1>
      <section class="card empty">
        <h2>{history ? "This ring has been deleted" : "There is no such ring"}</h2>
        <p>
          {history && "Roll back to a version below to bring it back. "}
          <a href={RINGS_LINK}>See all rings</a>
        </p>
      </section>
      {history && <HistoryCard {...history} />}
    </>
  );
}
