// Keeps each shard's ownership and directory up to date, outside of batches.
import { type Directory, type Greeting, grantFor } from "../../../protocol/handoff.ts";
import type { Shard } from "../../../ring/spec.ts";
import { hasAutoHandoff } from "../../core/state/ring-state.ts";
import { type Desk, needsOneOwner, policyOf, without } from "./desk.ts";
import { holdingsOf } from "./holdings.ts";
import type { HandoffState } from "./state.ts";

const WITNESSES = 3;

/** Notes who has to hear of a change to the ring. True if anything changed. It calls nobody. */
export function review(desk: Desk): boolean {
  const { state, ring } = desk;
  const isAuto = hasAutoHandoff(ring);
  if (isAuto && state.releasedAt !== undefined) {
    // Keys were moved by hand meanwhile, so what the shards remember is of no use.
    Object.assign(state, {
      releasedAt: undefined,
      needsSurvey: false,
      unsurveyed: [],
      members: [],
      ousted: [],
    });
  }
  if (!isAuto && state.releasedAt === undefined) {
    Object.assign(state, {
      releasedAt: ring.version,
      isNew: false,
      needsSurvey: false,
      unsurveyed: [],
      fresh: [],
      behind: [],
    });
  } else if (!isAuto) return false;

  const policy = policyOf(ring.layout.spec);
  const ids = ring.layout.spec.shards.map(({ id }) => id);
  const places = new Map(ids.map((id, place) => [id, place]));
  const witnessesOf = (id: string): string => {
    const following = Array.from(
      { length: WITNESSES },
      (_, step) => ids[((places.get(id) ?? -1) + 1 + step) % ids.length]!,
    );
    return needsOneOwner(policy) ? [...new Set(without(following, id))].join() : "";
  };
  const members: HandoffState["members"] = Array.from(desk.members.values(), ({ id, url }) => [
    id,
    url,
    witnessesOf(id),
  ]);
  // Keyed with the secret, since a new secret means new grants.
  const common = grantFor(desk.secret, JSON.stringify([policy, state.ousted, state.releasedAt]));

  const before = new Map(state.members.map((member) => [member[0], member]));
  const concernsAll =
    common !== state.common || members.some(([id, url]) => url !== (before.get(id)?.[1] ?? url));
  const unmet = members
    .filter(([id, , witnesses]) => concernsAll || witnesses !== before.get(id)?.[2])
    .map(([id]) => id);
  if (unmet.length === 0 && members.length === before.size) return false;
  const stillHere = (list: string[]): string[] => [...new Set(list)].filter((id) => desk.members.has(id));
  state.fresh = isAuto ? stillHere([...state.fresh, ...unmet.filter((id) => !before.has(id))]) : [];
  state.unmet = stillHere([...state.unmet, ...unmet]);
  Object.assign(state, { members, common });
  return true;
}

/** The shards that have to be told something, apart from those that must hear a decision first. */
export function toGreet(desk: Desk): Shard[] {
  const { fresh, unmet, behind, unsurveyed, decisions } = desk.state;
  const undecided = new Set(decisions.flatMap(({ unacknowledged }) => unacknowledged.map(({ id }) => id)));
  const members = [...fresh, ...unmet].flatMap((id) => desk.members.get(id) ?? []);
  const shards = new Map([...behind, ...unsurveyed, ...members].map((shard) => [shard.id, shard]));
  return [...shards.values()].filter(({ id }) => !undecided.has(id));
}

export async function greet(desk: Desk, shards: readonly Shard[]): Promise<void> {
  const hashing = await desk.hashing();
  // Each takes two calls.
  desk.calls -= shards.length;
  await desk.withEach(shards, async (shard) => {
    const { state } = desk;
    const { id } = shard;
    const greeting = await desk.call(shard, "hello", {});
    state.sequence = Math.max(state.sequence, greeting.sequence);
    const isBehind = state.behind.some((other) => other.id === id);
    if (state.unsurveyed.some((other) => other.id === id)) {
      state.unsurveyed = without(state.unsurveyed, id);
      if (greeting.hashing === hashing) state.needsSurvey = true;
    }
    if (state.needsSurvey) return;
    if (state.fresh.includes(id) || isBehind) await enrol(desk, shard, greeting, hashing, isBehind);
    else if (greeting.hashing === undefined && state.releasedAt === undefined) {
      throw new Error(
        `it has lost its ownership, and so perhaps its records; "ringway verify --repair" takes it back`,
      );
    } else await desk.call(shard, "meet", await directoryFor(desk, shard, greeting, []));
    state.unmet = without(state.unmet, id);
  });
}

async function enrol(
  desk: Desk,
  shard: Shard,
  greeting: Greeting,
  hashing: string,
  isBehind: boolean,
): Promise<void> {
  const { state } = desk;
  const { layout, version } = desk.ring;
  const { groups, pins } = holdingsOf(layout, shard.id);
  const concerned = [...groups.flatMap(({ holders }) => holders), ...pins.map(({ holder }) => holder)];
  const directory = await directoryFor(desk, shard, greeting, concerned);
  const recovering =
    isBehind && greeting.hashing === undefined && groups.some(({ holders }) => holders.length > 1);
  await desk.call(shard, "enrol", { directory, hashing, version, groups, pins, recovering });
  state.fresh = without(state.fresh, shard.id);
  state.behind = without(state.behind, shard.id);
  state.ousted = state.ousted.filter(([id]) => id !== shard.id);
}

async function directoryFor(
  desk: Desk,
  shard: Shard,
  { peers }: Greeting,
  more: readonly string[],
): Promise<Directory> {
  const { members, ousted, releasedAt } = desk.state;
  const witnesses =
    members
      .find(([id]) => id === shard.id)?.[2]
      .split(",")
      .filter(Boolean) ?? [];
  return {
    sequence: desk.nextSequence(),
    url: (desk.members.get(shard.id) ?? shard).url,
    policy: policyOf(desk.ring.layout.spec),
    witnesses,
    ousted,
    releasedAt,
    peers: await desk.peersFor(shard.id, [...peers.map(({ id }) => id), ...witnesses, ...more]),
  };
}

export function markBehind({ state }: Desk, shard: Shard): void {
  state.behind = [...without(state.behind, shard.id), shard];
}
