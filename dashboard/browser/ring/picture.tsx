// The ring, from the inside out: what each shard's weight is due, the slots that it holds, and its load.
import type { JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { RingView } from "../api.ts";
import { count, percent, times } from "../format.ts";
import { greatest } from "../totals.ts";
import { band, baseline, point, type Sector, sectorsOf, turnAt } from "./sectors.ts";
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

  const reach = peak > 0 ? RADIUS.loadMax : RADIUS.load;

  const paths = (kept: (sector: Sector) => boolean, draw: (sector: Sector) => string): string =>
    sectors.filter(kept).map(draw).join("");
  const slots = ({ held }: Sector): string => band(held, RADIUS.inner, RADIUS.outer);
  const load = (sector: Sector): string => band(sector.held, RADIUS.load, loadRadius(sector.load));

  const follow = (event: PointerEvent): void => {
    const { x, y, width, height } = (event.currentTarget as Element).getBoundingClientRect();
    const [across, down] = [event.clientX - x - width / 2, event.clientY - y - height / 2];
    setTurn(Math.hypot(across, down) > width / 4 ? turnAt(across, down) : undefined);
  };
  // A finger leaves as soon as it has touched.
  const leave = (event: PointerEvent): void => {
    if (event.pointerType !== "touch") setTurn(undefined);
  };
  return (
    <figure class="picture">
      <div
        class={peak > 0 ? "dial" : "dial bare"}
        onPointerMove={follow}
        onPointerDown={follow}
        onPointerLeave={leave}
      >
        <svg
          viewBox={`${-reach} ${-reach} ${2 * reach} ${2 * reach}`}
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
          {sectors.map((sector) => (
            <Label key={sector.shards[0]!.id} {...sector} />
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

/** The shard's id, where it fits: upright if it is short, else along the ring. */
function Label({ shards, held }: Sector): JSX.Element | null {
  const { id } = shards[0]!;
  const width = (id.length + 1) * LETTER_WIDTH;
  if (shards.length > 1 || width > (held.end - held.start) * 2 * Math.PI * LABEL_RADIUS) return null;
  if (width < RADIUS.outer - RADIUS.inner) {
    return (
      <text dy="0.35em" transform={`translate(${point((held.start + held.end) / 2, LABEL_RADIUS)})`}>
        {id}
      </text>
    );
  }
  return (
    <>
      <path id={`label-${id}`} d={baseline(held, LABEL_RADIUS)} fill="none" />
      <text dy="0.35em">
        <textPath href={`#label-${id}`} startOffset="50%">
          {id}
        </textPath>
      </text>
    </>
  );
}

function Totals({ status, ring }: RingView): JSX.Element {
  const { placement, onUnpinned } = ring.spec;
  const hasEqualSlots = placement === "balanced" || placement === "rendezvous";
  const slots = hasEqualSlots ? count(2 ** ring.slotBits, "slot") : `placed as ${placement}`;
  return (
    <p class="centre">
      <strong class="large">{count(status.shards.length)}</strong>
      <span>{status.shards.length === 1 ? "shard" : "shards"}</span>
      <span>{onUnpinned === "reject" ? "pinned keys only" : slots}</span>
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
