import type { JSX } from "preact";
import { useContext, useState } from "preact/hooks";
import type { RingView, ShardStatus } from "../api.ts";
import { BeginContext } from "../change/dialog.tsx";
import { askShardChange } from "../change/questions.tsx";
import { Card } from "../parts/card.tsx";
import { usePages } from "../parts/pager.tsx";
import { type Column, columnsOf } from "./columns.tsx";

const SHARDS_A_PAGE = 15;
const BY_ID = "Shard";

interface Order {
  readonly title: string;
  readonly isReversed: boolean;
}

export function Shards({ status, ring }: RingView): JSX.Element {
  const begin = useContext(BeginContext);
  const [filter, setFilter] = useState("");
  const [order, setOrder] = useState<Order>();
  const columns = columnsOf(status);
  const shards = sorted(matching(status.shards, columns, filter), columns, order);
  const { shown, pager, rewind } = usePages(shards, SHARDS_A_PAGE);

  const heading = ({ title, isNumber }: Pick<Column, "title" | "isNumber">): JSX.Element => {
    const isChosen = order?.title === title;
    const ascends = (title === BY_ID) !== order?.isReversed;
    const choose = (): void => {
      setOrder({ title, isReversed: isChosen && !order.isReversed });
      rewind();
    };
    return (
      <th
        key={title}
        scope="col"
        class={isNumber ? "number" : undefined}
        aria-sort={isChosen ? (ascends ? "ascending" : "descending") : undefined}
      >
        <button type="button" onClick={choose}>
          {title}
        </button>
      </th>
    );
  };
  const search = (
    <input
      type="search"
      aria-label="Filter shards"
      placeholder="Filter by id, URL, zone or state"
      onInput={({ currentTarget }) => {
        setFilter(currentTarget.value);
        rewind();
      }}
    />
  );
  return (
    <Card title="Shards" aside={search}>
      <table class={status.shards.length > SHARDS_A_PAGE ? "shards many" : "shards"}>
        <thead>
          <tr>
            {[{ title: BY_ID }, ...columns].map(heading)}
            <td />
          </tr>
        </thead>
        <tbody>
          {shown.map((shard) => (
            <tr key={shard.id}>
              <th scope="row">
                {shard.id} {shard.zone && <span class="zone">{shard.zone}</span>}
                <small title={shard.url}>{shard.url}</small>
              </th>
              {columns.map(({ title, isNumber, cell }) => (
                <td key={title} data-title={title} class={isNumber ? "number" : undefined}>
                  {cell(shard)}
                </td>
              ))}
              <td class="number">
                <button
                  type="button"
                  class="link"
                  aria-label={`Change ${shard.id}`}
                  onClick={() => begin(askShardChange(ring, shard))}
                >
                  Change
                </button>
              </td>
            </tr>
          ))}
        </tbody>
      </table>
      {shards.length === 0 && <p class="empty">No shard matches.</p>}
      {pager}
    </Card>
  );
}

function matching(shards: ShardStatus[], columns: Column[], filter: string): ShardStatus[] {
  const wanted = filter.trim().toLowerCase();
  if (wanted === "") return shards;
  return shards.filter((shard) =>
    [shard.id, shard.url, shard.zone, ...columns.map((column) => column.words?.(shard))].some((text) =>
      text?.toLowerCase().includes(wanted),
    ),
  );
}

/** They come sorted by id. Until a column is chosen, those in trouble go first. */
function sorted(shards: ShardStatus[], columns: Column[], order: Order | undefined): ShardStatus[] {
  if (order?.title === BY_ID) return order.isReversed ? shards.toReversed() : shards;
  const trouble = ({ down, health }: ShardStatus): number => (down ? 1 : health === "failing" ? 2 : 0);
  const rank = columns.find(({ title }) => title === order?.title)?.rank ?? trouble;
  const sign = order?.isReversed ? -1 : 1;
  return shards.toSorted((a, b) => sign * (rank(b) - rank(a)));
}
