import type { Random } from "./random.ts";
import { EPSILON } from "./shares.ts";
import { NO_ZONE, sumByZone, type Zones } from "./zones.ts";

/** The least and the most slots that each shard may have. */
export interface Band {
  readonly least: Int32Array;
  readonly most: Int32Array;
}

/** What rounding must respect. */
export interface Claims {
  /** Each shard's exact share, in slots. */
  readonly due: Float64Array;
  /** The first band that can be met is used. */
  readonly bands: readonly Band[];
  /** Of shards with an equal claim to one more slot, the one that would have the most gets it. */
  readonly wanted: Int32Array;
}

/** Within one slot of what is due, or within `tolerance` of it, whichever is more. */
export function bandAround(due: Float64Array, tolerance: number, slots: number): Band {
  const least = new Int32Array(due.length);
  const most = new Int32Array(due.length);
  due.forEach((exact, shard) => {
    const slack = Math.max(1, exact * tolerance) * (1 - EPSILON);
    least[shard] = Math.max(0, Math.ceil(exact - slack));
    most[shard] = Math.min(slots, Math.floor(exact + slack));
  });
  return { least, most };
}

/** Narrows a band so that a shard gains only if its share rose, and loses only if it fell. */
export function oneWay(band: Band, held: Int32Array, due: Float64Array, dueBefore: Float64Array): Band {
  const stay = band.least.map((least, shard) => Math.min(band.most[shard]!, Math.max(least, held[shard]!)));
  return {
    least: stay.map((count, i) => (due[i]! < dueBefore[i]! * (1 - EPSILON) ? band.least[i]! : count)),
    most: stay.map((count, i) => (due[i]! > dueBefore[i]! * (1 + EPSILON) ? band.most[i]! : count)),
  };
}

/** Whole numbers of copies that some table can give: rounding must not push a zone past its bound. */
export function copyQuotas(
  claims: Claims,
  zones: Zones,
  slots: number,
  replicas: number,
  random: Random,
): Int32Array {
  const quotas = new Int32Array(claims.due.length);
  let open = [...quotas.keys()].filter((shard) => zones.of[shard] !== NO_ZONE);
  for (let columns = replicas; ; columns--) {
    apportion(quotas, open, columns * slots, claims, random);
    const pastBound = sumByZone(zones, quotas).findIndex((copies) =>
      zones.repeatsAllowed > 0 ? copies < slots : copies > slots,
    );
    if (pastBound === -1) return quotas;
    const inZone = (shard: number): boolean => zones.of[shard] === pastBound;
    apportion(quotas, open.filter(inZone), slots, claims, random);
    open = open.filter((shard) => !inZone(shard));
  }
}

/**
 * Shares `total` among `members` by Webster's method: scale all shares alike until they round to the total.
 * Unlike rounding by largest remainder, it never gives one shard more because another has joined.
 */
export function apportion(
  quotas: Int32Array,
  members: readonly number[],
  total: number,
  { due, bands, wanted }: Claims,
  random: Random,
): void {
  const rounded = ({ least, most }: Band, scale: number, shard: number): number =>
    Math.min(most[shard]!, Math.max(least[shard]!, Math.floor(due[shard]! * scale + 0.5)));
  const totalAt = (band: Band, scale: number): number => {
    let count = 0;
    for (let i = 0; i < members.length; i++) count += rounded(band, scale, members[i]!);
    return count;
  };

  let low = 0;
  let high = 2 ** 20;
  const band =
    bands.find((each) => totalAt(each, low) <= total && totalAt(each, high) >= total) ?? bands.at(-1)!;
  while (high - low > EPSILON * (high + 1)) {
    const middle = low === 0 && high > 2 ? 2 : (low + high) / 2;
    const count = totalAt(band, middle);
    if (count <= total) low = middle;
    if (count >= total) high = middle;
  }

  const tied: { shard: number; claim: number }[] = [];
  for (const shard of members) {
    quotas[shard] = rounded(band, low, shard);
    if (rounded(band, high, shard) === quotas[shard]) continue;
    tied.push({ shard, claim: wanted[shard]! - quotas[shard] + random.fraction() });
  }
  tied.sort((a, b) => b.claim - a.claim);
  for (const { shard } of tied.slice(0, Math.max(0, total - totalAt(band, low)))) quotas[shard]!++;
}
