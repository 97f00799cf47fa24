// Rings to test and measure placement on, and seeded histories of changes to them.
import { Random } from "../../../ring/build/balanced/random.ts";
import type { Layout } from "../../../ring/build/layout.ts";
import { buildRing, type Ring, type SpecInput } from "../../../ring/index.ts";

export interface Member {
  readonly id: string;
  readonly weight: number;
  readonly zone?: string;
  readonly down?: boolean;
}

export type Rules = Partial<Omit<SpecInput, "shards">>;

export function seeded(seed: number | string): Random {
  return new Random([{ id: `seed ${seed}`, url: "", weight: 1 }]);
}

export function member(index: number, zones = 0): Member {
  return { id: `s${index}`, weight: 1, ...(zones > 0 && { zone: `z${index % zones}` }) };
}

export function fleet(size: number, zones = 0): Member[] {
  return Array.from({ length: size }, (_, index) => member(index, zones));
}

export function ringOf(members: readonly Member[], rules: Rules = {}, previous?: Layout): Ring {
  const shards = members.map((each) => ({ url: `https://${each.id}.example.net`, ...each }));
  return buildRing({ mode: "cache", ...rules, shards }, previous);
}

/** Equal shards that come and go, `changes` times, from `from` of them to `to`. Yields every ring on the way. */
export function* churn(
  seed: number,
  from: number,
  to: number,
  changes: number,
  zones = 0,
  replicas = 1,
): Generator<Ring> {
  const random = seeded(seed);
  let members = fleet(from, zones).map((each) => ({ ...each, id: `${each.id}-${seed}` }));
  let ring = ringOf(members, { replicas });
  yield ring;
  const zoneSize = (zone: string | undefined): number => members.filter((each) => each.zone === zone).length;
  for (let change = 1, next = from; change <= changes || members.length !== to; change++) {
    const goal = from + (to - from) * Math.min(1, change / changes);
    const grows = members.length === goal ? random.below(2) === 0 : members.length < goal;
    // As operators do: new shards go to the smallest zone, and old ones leave the largest.
    if (grows) {
      const choices = fleet(Math.max(1, zones), zones).sort((a, b) => zoneSize(a.zone) - zoneSize(b.zone));
      members = [...members, { ...choices[0]!, id: `s${next++}-${seed}` }];
    } else {
      const largest = Math.max(...fleet(Math.max(1, zones), zones).map(({ zone }) => zoneSize(zone)));
      const sizes = new Map(
        [...new Set(members.map(({ zone }) => zone))].map((zone) => [zone, zoneSize(zone)]),
      );
      const choices = members.filter(({ zone }) => sizes.get(zone) === largest);
      const leaving = choices[random.below(choices.length)];
      members = members.filter((each) => each !== leaving);
    }
    ring = ringOf(members, { replicas }, ring);
    yield ring;
  }
}

const WEIGHTS = [[1], [1, 2, 3], [0.1, 0.25, 1.5, 7], [0, 1, 1, 1, 100], [0.001, 1, 1, 1000]];

/** Every kind of change, with awkward weights, uneven zones and shards that name none. */
export function* roughHistory(seed: number, changes: number, slotBits?: number): Generator<Ring> {
  const random = seeded(seed);
  const pick = <Item>(items: readonly Item[]): Item => items[random.below(items.length)]!;
  const weights = pick(WEIGHTS);
  const zoneCount = random.below(7);
  const someLackZones = random.below(4) === 0;
  const zone = (): string | undefined =>
    zoneCount === 0 || (someLackZones && random.below(4) === 0)
      ? undefined
      : `z${Math.min(random.below(zoneCount), random.below(zoneCount + 2))}`;
  let next = 0;
  const fresh = (): Member => ({ id: `${pick([..."abc"])}${next++}`, weight: pick(weights), zone: zone() });
  const edited = (members: Member[], edit: Partial<Member>): Member[] => {
    const chosen = pick(members);
    return members.map((each) => (each === chosen ? { ...each, ...edit } : each));
  };

  let members = Array.from({ length: 1 + random.below(pick([4, 12, 45])) }, fresh);
  let rules: Rules & { replicas: number } = { replicas: pick([1, 1, 2, 3, 3, 4, 5]), slotBits };
  let ring: Ring | undefined;
  for (let change = 0; change <= changes; change++) {
    while (members.filter(({ weight }) => weight > 0).length < rules.replicas) members.push(fresh());
    ring = ringOf(members, rules, ring);
    yield ring;
    const kind = random.below(20);
    if (kind < 6) members = [...members, fresh()];
    else if (kind < 11) members = members.toSpliced(random.below(members.length), 1);
    else if (kind < 14) members = edited(members, { weight: pick(weights) * pick([1, 1.01, 0.5, 2]) });
    else if (kind < 16) members = edited(members, { zone: zone() });
    else if (kind < 17) members = [...members.filter(() => random.below(3) > 0), fresh(), fresh(), fresh()];
    else if (kind < 19) rules = { ...rules, replicas: 1 + random.below(5) };
    else if (rules.slotBits !== undefined) rules = { ...rules, slotBits: Math.min(14, rules.slotBits + 1) };
  }
}
