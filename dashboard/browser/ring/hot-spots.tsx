import type { JSX } from "preact";
import { useContext } from "preact/hooks";
import type { RingView } from "../api.ts";
import { rebalance } from "../change/changes.ts";
import { BeginContext } from "../change/dialog.tsx";
import { count, duration, figure, percent, some } from "../format.ts";
import { Card } from "../parts/card.tsx";

const SPOTS_SHOWN = 5;

interface Spot {
  readonly name: string;
  readonly share: number;
  readonly where: string;
}

export function HotSpots({ status, ring }: RingView): JSX.Element {
  const begin = useContext(BeginContext);
  const { load, rebalanced, spread } = status;
  const actions = ring.spec.placement === "balanced" && (
    <span class="actions">
      {rebalanced && (
        <button type="button" onClick={() => begin(rebalance(true))}>
          Return to even slots
        </button>
      )}
      {load && (
        <button type="button" onClick={() => begin(rebalance(false))}>
          Rebalance
        </button>
      )}
    </span>
  );
  return (
    <Card title="Hot keys and slots" aside={actions}>
      {load && (
        <div class="spots">
          <Spots
            title="Key's hash"
            spots={load.hotKeys.map(({ hash, share, shards }) => ({
              name: String(hash),
              share,
              where: some(shards, 2),
            }))}
          />
          <Spots
            title="Slot"
            spots={load.hotSlots.map(({ slot, share, shard }) => ({
              name: String(slot),
              share,
              where: shard,
            }))}
          />
        </div>
      )}
      <p class="note">
        {load
          ? `From about ${figure(load.requests)} requests, the latest ${duration(load.ageMs)} ago. Keys may be secrets, so routers report only their hashes.`
          : "No load is known yet. Routers report it, or ringway load takes it from your logs."}
        {spread.length > 0 && ` Spread over several shards: ${count(spread.length, "key")}.`}
        {ring.spec.rebalance === "auto" && " This ring rebalances by itself."}
      </p>
    </Card>
  );
}

function Spots({
  title,
  spots,
}: {
  readonly title: string;
  readonly spots: readonly Spot[];
}): JSX.Element | null {
  if (spots.length === 0) return null;
  return (
    <table>
      <thead>
        <tr>
          <th scope="col">{title}</th>
          <th scope="col">Shard</th>
          <th scope="col" class="number">
            Load
          </th>
        </tr>
      </thead>
      <tbody>
        {spots.slice(0, SPOTS_SHOWN).map(({ name, share, where }) => (
          <tr key={name}>
            <td>{name}</td>
            <td>{where}</td>
            <td class="number">{percent(share)}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
