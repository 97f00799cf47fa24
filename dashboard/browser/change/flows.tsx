// Draws a plan: who gives on the left, who gets on the right, and between them ribbons as wide as what moves.
import type { JSX } from "preact";
import type { Outcome } from "../../../client/index.ts";
import { byName, count, percent } from "../format.ts";
import { sum } from "../totals.ts";

type Plan = Outcome["plan"];

const ROWS_MAX = 6;
const ROW_PX = 44;
/** The ribbons' widths together, as a fraction of the height. */
const FILL = 0.55;

/** One row of a side: a shard, or all those too small to name. */
interface Party {
  readonly name: string;
  readonly ids: readonly (string | null)[];
  readonly share: number;
}

export function Flows({ plan }: { readonly plan: Plan }): JSX.Element {
  const [givers, getters] = [partiesOf(plan, "from"), partiesOf(plan, "to")];
  const height = Math.max(givers.length, getters.length, 2) * ROW_PX;
  return (
    <figure class="flows" aria-label="What would move">
      <Side title="From" parties={givers} plan={plan} />
      <svg viewBox={`0 0 100 ${height}`} height={height} preserveAspectRatio="none" aria-hidden="true">
        {ribbons(plan, givers, getters, height).map((d) => (
          <path key={d} d={d} />
        ))}
      </svg>
      <Side title="To" parties={getters} plan={plan} />
    </figure>
  );
}

function partiesOf({ transfers }: Plan, end: "from" | "to"): Party[] {
  const shares = new Map<string | null, number>();
  for (const { [end]: id, share } of transfers) shares.set(id, (shares.get(id) ?? 0) + share);
  const parties = [...shares]
    .map(([id, share]) => ({ name: id ?? "(no shard)", ids: [id], share }))
    .sort((a, b) => b.share - a.share || byName(a.name, b.name));
  if (parties.length <= ROWS_MAX) return parties;
  const rest = parties.splice(ROWS_MAX - 1);
  const ids = rest.flatMap((party) => party.ids);
  return [...parties, { name: `${count(rest.length)} others`, ids, share: sum(rest, ({ share }) => share) }];
}

function ribbons({ transfers }: Plan, givers: Party[], getters: Party[], height: number): string[] {
  const total = sum(givers, ({ share }) => share);
  // No party may outgrow its row.
  const fits = (parties: Party[]): number[] =>
    parties.map(({ share }) => (0.9 * height) / parties.length / share);
  const pxPerShare = Math.min((FILL * height) / total, ...fits(givers), ...fits(getters));
  const tops = (parties: Party[]): number[] =>
    parties.map(({ share }, row) => ((row + 0.5) * height) / parties.length - (share * pxPerShare) / 2);
  const [lefts, rights] = [tops(givers), tops(getters)];
  const getterIds = getters.map(({ ids }) => new Set(ids));

  return givers.flatMap(({ ids }, from) => {
    const giverIds = new Set(ids);
    const given = transfers.filter((transfer) => giverIds.has(transfer.from));
    return getterIds.flatMap((takers, to) => {
      const px = sum(given, (transfer) => (takers.has(transfer.to) ? transfer.share : 0)) * pxPerShare;
      if (px === 0) return [];
      const [left, right, width] = [lefts[from]!, rights[to]!, Math.max(px, 1)];
      lefts[from] = left + px;
      rights[to] = right + px;
      return `M0 ${left}C50 ${left} 50 ${right} 100 ${right}v${width}C50 ${right + width} 50 ${left + width} 0 ${left + width}z`;
    });
  });
}

interface SideProps {
  readonly title: string;
  readonly parties: readonly Party[];
  readonly plan: Plan;
}

function Side({ title, parties, plan }: SideProps): JSX.Element {
  return (
    <ul aria-label={title}>
      {parties.map(({ name, ids }) => {
        const members = new Set(ids);
        const shards = plan.shards.filter(({ id }) => members.has(id));
        const [before, after] = [sum(shards, (shard) => shard.before), sum(shards, (shard) => shard.after)];
        return (
          <li key={name}>
            <strong title={name}>{name}</strong>
            <small>
              {percent(before)} → {percent(after)}
            </small>
          </li>
        );
      })}
    </ul>
  );
}
