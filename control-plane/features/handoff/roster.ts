// One ring's shards as the handoff knows them, kept in step with the ring.
import { grantFor } from "../../../protocol/call.ts";
import type { Directory, Policy } from "../../../protocol/handoff.ts";
import { type ShardAddress, sameAddress } from "../../../ring/build/addresses.ts";
import { memoized } from "../../../ring/build/memoized.ts";
import { sha256Hex } from "../../../ring/digest.ts";
import type { Spec } from "../../../ring/spec.ts";
import type { Plane } from "../../core/plane.ts";
import { bothLayouts, type RingState } from "../../core/state/ring-state.ts";
import { isHolder } from "./holdings.ts";
import { acknowledge, type HandoffState, type Member, newMember, owedTo, toStored } from "./state.ts";

const WITNESSES = 3;
const DAY_MS = 24 * 3_600_000;
/** How long a shard that has left the ring is owed anything. */
const DEPARTED_MS = 7 * DAY_MS;

/** Ends work on a ring whose state was replaced while it waited. */
export class Superseded extends Error {}

const placesIn = memoized((shards: Spec["shards"]) => new Map(shards.map(({ id }, place) => [id, place])));

export function stateKey(ring: string): string {
  return `handoff/${ring}`;
}

export function policyOf({ writes, reads, replicas, wholeWrites }: Spec): Policy {
  return { writes, reads, replicas, wholeWrites };
}

export class Roster {
  readonly name: string;
  readonly state: HandoffState;
  /** A shard that has acted on a later version shows that the control plane has been rewound. */
  readonly versionAtStart: number;
  isSuperseded = false;
  readonly #plane: Plane;
  #synced: RingState | undefined;
  #common = { text: "", digest: "" };

  constructor(plane: Plane, name: string, state: HandoffState) {
    this.#plane = plane;
    this.name = name;
    this.state = state;
    this.versionAtStart = this.ring.version;
  }

  /** As it is now, or as it was when it was deleted. It must be read again after every `await`. */
  get ring(): RingState {
    const ring = this.#plane.rings.lastLive(this.name);
    if (!ring || this.isSuperseded) throw new Superseded();
    if (ring !== this.#synced) this.#sync(ring);
    return ring;
  }

  get isDeleted(): boolean {
    return this.#plane.rings.get(this.name) === undefined;
  }

  /** Those that are in the ring, live or arriving. */
  get present(): Member[] {
    return [...this.state.members.values()].filter(({ leftAt }) => leftAt === undefined);
  }

  now(): number {
    return this.#plane.now();
  }

  member(id: string): Member {
    const member = this.state.members.get(id);
    if (!member) throw new Error(`ring ${this.name} has no shard ${id}`);
    return member;
  }

  save(): void {
    if (this.isSuperseded) throw new Superseded();
    this.#plane.blobs.putJson(stateKey(this.name), toStored(this.state));
  }

  /** It goes by the clock too, so that it still rises after the state has been lost. */
  nextSequence(): number {
    this.state.sequence = Math.max(this.state.sequence + 1, Math.floor(this.now()));
    return this.state.sequence;
  }

  hashing(): Promise<string> {
    const { hash, seed } = this.ring.layout.spec;
    return sha256Hex(`${hash}/${seed}`);
  }

  /** The live shards that follow it in the ring's order. */
  witnessesOf(id: string): string[] {
    const { shards } = this.ring.layout.spec;
    const place = placesIn(shards).get(id) ?? -1;
    const following = Array.from(
      { length: WITNESSES },
      (_, step) => shards[(place + 1 + step) % shards.length]?.id,
    );
    return [...new Set(following)].filter((other) => other !== undefined).filter((other) => other !== id);
  }

  /** What every shard is told alike. */
  commonDirectory(): Omit<Directory, "sequence" | "url" | "peers" | "witnesses"> {
    const { members, releasedAt, expiry } = this.state;
    return {
      policy: policyOf(this.ring.layout.spec),
      ousted: [...members].flatMap(([id, { oustedAt }]) =>
        oustedAt === undefined ? [] : [[id, oustedAt] as const],
      ),
      releasedAt,
      keepsTombstones: expiry !== undefined,
      floor: expiry?.floor,
    };
  }

  /** Gives for each shard what its `told` must be. */
  directories(): (id: string) => string {
    const { present } = this;
    const members = present.some(({ tables }) => tables) ? present.map(({ address }) => address.id) : [];
    const text = JSON.stringify([this.commonDirectory(), this.state.addressChanges, ...members]);
    // Keyed with the secret, since a new secret means new grants.
    if (text !== this.#common.text)
      this.#common = { text, digest: grantFor(this.#plane.env.RINGWAY_SECRET ?? "", text).slice(0, 12) };
    const { digest } = this.#common;
    return (id) => `${digest} ${this.witnessesOf(id)}`;
  }

  /** Forgets the shards that have left and are owed nothing, or have been away too long. */
  forgetDeparted(isInUse: (id: string) => boolean): void {
    const { state } = this;
    for (const [id, { leftAt, stage, leftovers }] of state.members) {
      if (leftAt === undefined || isInUse(id)) continue;
      const isOwed = stage.name === "behind" || stage.name === "unsurveyed" || leftovers || owedTo(state, id);
      const isGone =
        stage.name === "damaged" || stage.name === "joining" || this.now() - leftAt > DEPARTED_MS;
      if (isOwed && !isGone) continue;
      acknowledge(state, id);
      state.members.delete(id);
    }
  }

  /** A holder that the state does not know shows the state to be older than the ring. */
  #admit(shard: ShardAddress, { layout }: RingState): Member {
    const { state } = this;
    if (state.isNew || state.releasedAt !== undefined || !isHolder(layout, shard.id))
      return newMember(shard, "joining");
    state.needsSurvey = true;
    return newMember(shard, "unsurveyed");
  }

  #sync(ring: RingState): void {
    const { state } = this;
    this.#synced = ring;
    const shards = new Map(
      bothLayouts(ring)
        .reverse()
        .flatMap(({ spec }) => spec.shards.map((shard) => [shard.id, shard])),
    );
    for (const [id, shard] of shards) {
      const member = state.members.get(id) ?? this.#admit(shard, ring);
      state.members.set(id, member);
      member.leftAt = undefined;
      if (member.address.url === shard.url && sameAddress(member.address, shard)) continue;
      member.address = { id, url: shard.url, binding: shard.binding };
      member.contact = member.silence = member.failure = member.setback = undefined;
      state.addressChanges++;
    }
    for (const [id, member] of state.members) if (!shards.has(id)) member.leftAt ??= this.now();
    if (ring.layout.spec.replicas > 1) state.expiry ??= { dueAt: this.now() + DAY_MS };
    if (ring.pending.length > 0) state.eventfulAt = this.now();
    else for (const member of state.members.values()) member.setback = undefined;
  }
}
