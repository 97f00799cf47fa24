// The ring, from the inside out: what each shard's weight is due, the slots that it holds, and its load.
import type { JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { RingView } from "../api.ts";
import { count, counted, percent, times } from "../format.ts";
import { greatest } from "../totals.ts";
import { band, baseline, type Sector, sectorsOf, turnAt } from "./sectors.ts";
import { isOverloaded } from "./shard-state.ts";

const RADIUS = { dueInner: 92, dueOuter: 97, inner: 102, outer: 136, load: 141, loadMax: 178 };
const LABEL_RADIUS = (RADIUS.inner + RADIUS.outer) / 2;
const LETTER_WIDTH = 7.5;

export function Picture({ status, ring }: RingView): JSX.Element {
  const sectors = useMemo(() => sectorsOf(status.shards), [status]);
  const [turn, setTurn] = useState<number>();
  const pointed = turn === undefined ? undefined : sectors.find(({ held }) => turn < held.end);
  const peak = greatest(sectors, (sector) => sector.load);
  const loadRadius = (load: number): number =>
    RADIUS.load + ((RADIUS.loadMax - RADIUS.load) * load) / Math.max(2, peak);

  const paths = (kept: (sector: Sector) => boolean, draw: (sector: Sector) => string): string =>
    sectors.filter(kept).map(draw).join("");
  const slots = ({ held }: Sector): string => band(held, RADIUS.inner, RADIUS.outer);
  const load = (sector: Sector): string => band(sector.held, RADIUS.load, loadRadius(sector.load));

  const point = (event: PointerEvent): void => {
    const { x, y, width, height } = (event.currentTarget as Element).getBoundingClientRect();
    const [across, down] = [event.clientX - x - width / 2, event.clientY - y - height / 2];
    setTurn(Math.hypot(across, down) > width / 4 ? turnAt(across, down) : undefined);
  };
  return (
    <figure class="picture">
      <div class="dial" onPointerMove={point} onPointerDown={point} onPointerLeave={() => setTurn(undefined)}>
        <svg
          viewBox="-180 -180 360 360"
          role="img"
          aria-label="Each shard's slots against its weight and load. The table of shards has the figures."
        >
          <path
            class="due"
            d={sectors.map(({ due }) => band(due, RADIUS.dueInner, RADIUS.dueOuter)).join("")}
          />
          {["serving", "down", "failing"].map((state) => (
            <path key={state} class={state} d={paths((sector) => sector.state === state, slots)} />
          ))}
          <path class="load" d={paths((sector) => !isOverloaded(sector.load), load)} />
          <path class="hot" d={paths((sector) => isOverloaded(sector.load), load)} />
          {peak > 0 && <circle class="even" r={loadRadius(1)} />}
          {pointed && <path class="pointed" d={slots(pointed)} />}
          {sectors.filter(hasRoomForId).map(({ shards: [shard], held }) => (
            <g key={shard!.id}>
              <path id={`label-${shard!.id}`} d={baseline(held, LABEL_RADIUS)} fill="none" />
              <text dy="0.35em">
                <textPath href={`#label-${shard!.id}`} startOffset="50%">
                  {shard!.id}
                </textPath>
              </text>
            </g>
          ))}
        </svg>
        {pointed ? <Pointed {...pointed} /> : <Totals status={status} ring={ring} />}
      </div>
      <figcaption>
        <span class="due">Weight</span>
        <span class="slots">Slots held</span>
        {peak > 0 && <span class="load">Load</span>}
        {peak > 0 && <span class="even">Even load</span>}
        {isOverloaded(peak) && <span class="hot">Busy</span>}
        {sectors.some(({ state }) => state === "failing") && <span class="failing">Failing</span>}
        {sectors.some(({ state }) => state === "down") && <span class="down">Marked down</span>}
      </figcaption>
    </figure>
  );
}

function hasRoomForId({ shards, held }: Sector): boolean {
  const room = (held.end - held.start) * 2 * Math.PI * LABEL_RADIUS;
  return shards.length === 1 && room > (shards[0]!.id.length + 1) * LETTER_WIDTH;
}

function Totals({ status, ring }: RingView): JSX.Element {
  const { placement } = ring.spec;
  const hasEqualSlots = placement === "balanced" || placement === "rendezvous";
  return (
    <p class="centre">
      <strong class="large">{count(status.shards.length)}</strong>
      <span>{status.shards.length === 1 ? "shard" : "shards"}</span>
      <span>{hasEqualSlots ? counted(2 ** ring.slotBits, "slot") : `placed as ${placement}`}</span>
    </p>
  );
}

function Pointed({ shards, held, due, load }: Sector): JSX.Element {
  const isRun = shards.length > 1;
  return (
    <p class="centre">
      <strong>{isRun ? `${shards[0]!.id} to ${shards.at(-1)!.id}` : shards[0]!.id}</strong>
      <span>{percent(held.end - held.start)} of the slots</span>
      <span>{percent(due.end - due.start)} by weight</span>
      {load > 0 && <span>{`${isRun ? "load up to" : "load"} ${times(load)}`}</span>}
    </p>
  );
}
