import pLimit from "p-limit";
import {
  type ControlCalls,
  callShard,
  grantFor,
  type Peer,
  type Policy,
  parseJson,
  Refused,
} from "../../../protocol/handoff.ts";
import { sha256Hex, shardToken } from "../../../ring/digest.ts";
import type { Shard, Spec } from "../../../ring/spec.ts";
import type { Changes } from "../../core/change/changes.ts";
import type { Core } from "../../core/index.ts";
import type { Plane } from "../../core/plane.ts";
import { messageOf } from "../../core/problem.ts";
import { pendingLayout, type RingState } from "../../core/state/ring-state.ts";
import { type HandoffState, saveState, type Trouble } from "./state.ts";

/** An alarm may make 50 subrequests on the Free plan and wait on 6 at once; health checks need some of each. */
export const CALLS_PER_RUN = 20;
export const CONNECTIONS = 4;
const TIMEOUT_MS = 5_000;
/** These calls read or write many records. */
const BULK_TIMEOUT_MS = 30_000;
const BULK_CALLS = new Set<keyof ControlCalls>(["copy", "enrol", "sweep", "audit", "deliver"]);
const RETRY_MS_MIN = 200;
const RETRY_MS_MAX = 10_000;
const RETRY_DEPARTED_MS_MAX = 60_000;

/** Thrown to end a run whose ring was deleted or restored while it waited. */
export class Superseded extends Error {}

/** One ring's stored state, and its line to the ring's shards. */
export class Desk {
  readonly plane: Plane;
  readonly changes: Changes;
  readonly name: string;
  readonly state: HandoffState;
  readonly troubles: Map<string, Trouble>;
  /** Left in this run of the alarm. */
  calls = 0;
  isSuperseded = false;
  private readonly tokens = new Map<string, string>();
  private known: { readonly ring: RingState; readonly members: ReadonlyMap<string, Shard> } | undefined;

  constructor({ plane, changes }: Core, name: string, state: HandoffState) {
    this.plane = plane;
    this.changes = changes;
    this.name = name;
    this.state = state;
    this.troubles = new Map(state.troubles);
  }

  /** As it is now, so it must be read again after every `await`. */
  get ring(): RingState {
    const ring = this.plane.rings.get(this.name);
    if (!ring || this.isSuperseded) throw new Superseded();
    return ring;
  }

  /** The live shards and the staged ones. */
  get members(): ReadonlyMap<string, Shard> {
    const { ring } = this;
    if (this.known?.ring !== ring) {
      const shards = [...(pendingLayout(ring)?.layout.spec.shards ?? []), ...ring.layout.spec.shards];
      this.known = { ring, members: new Map(shards.map((shard) => [shard.id, shard])) };
    }
    return this.known.members;
  }

  save(): void {
    if (this.isSuperseded) throw new Superseded();
    this.state.troubles = [...this.troubles];
    this.plane.transaction(() => saveState(this.plane, this.name, this.state));
  }

  /** It goes by the clock too, so that it still rises after the state has been lost. */
  nextSequence(): number {
    this.state.sequence = Math.max(this.state.sequence + 1, Math.floor(this.plane.now()));
    return this.state.sequence;
  }

  retryAt(id: string): number {
    return this.troubles.get(id)?.retryAt ?? 0;
  }

  mayCall(id: string): boolean {
    return this.retryAt(id) <= this.plane.now();
  }

  /** How long the shard has been dead, or -1. */
  deadForMs(id: string): number {
    const trouble = this.troubles.get(id);
    return trouble?.isDead ? this.plane.now() - trouble.since : -1;
  }

  noteTrouble(id: string, error: unknown): void {
    const now = this.plane.now();
    const isDead = !(error instanceof Refused);
    const before = this.troubles.get(id);
    const since = before?.isDead === isDead ? before.since : now;
    const longestMs = this.members.has(id) ? RETRY_MS_MAX : RETRY_DEPARTED_MS_MAX;
    const retryAt = now + Math.min(longestMs, Math.max(RETRY_MS_MIN, Math.ceil((now - since) / 4)));
    this.troubles.set(id, { since, retryAt, isDead, error: messageOf(error) });
  }

  async call<Name extends keyof ControlCalls>(
    shard: Shard,
    name: Name,
    body: ControlCalls[Name][0],
    timeoutMs = BULK_CALLS.has(name) ? BULK_TIMEOUT_MS : TIMEOUT_MS,
  ): Promise<ControlCalls[Name][1]> {
    // A member's URL may have changed since the caller noted it.
    const current = this.members.get(shard.id) ?? shard;
    const send = (path: string, init: RequestInit): Promise<Response> =>
      this.plane.callShard(this.name, current, path, init);
    return parseJson(await callShard(send, { name, body, timeoutMs }));
  }

  /** Does `work` with each shard, a few at a time, and returns those with which it failed. */
  async withEach(shards: readonly Shard[], work: (shard: Shard) => Promise<unknown>): Promise<Shard[]> {
    const failed: Shard[] = [];
    this.calls -= shards.length;
    await pLimit(CONNECTIONS).map(shards, async (shard) => {
      try {
        await work(shard);
        this.troubles.delete(shard.id);
      } catch (error) {
        if (this.isSuperseded) return;
        this.noteTrouble(shard.id, error);
        failed.push(shard);
      }
    });
    if (this.isSuperseded) throw new Superseded();
    return failed;
  }

  /** The addresses of those of `ids` that are members, with `caller`'s grant for each. */
  async peersFor(caller: string, ids: Iterable<string>): Promise<Peer[]> {
    const peers: Peer[] = [];
    for (const id of new Set(ids)) {
      const url = this.members.get(id)?.url;
      if (url === undefined || id === caller) continue;
      if (!this.tokens.has(id)) this.tokens.set(id, await shardToken(this.secret, this.name, id));
      peers.push({ id, url, grant: grantFor(this.tokens.get(id)!, caller) });
    }
    return peers;
  }

  get secret(): string {
    return this.plane.env.RINGWAY_SECRET ?? "";
  }

  hashing(): Promise<string> {
    const { hash, seed } = this.ring.layout.spec;
    return sha256Hex(`${hash}/${seed}`);
  }
}

export function policyOf({ writes, reads, replicas }: Spec): Policy {
  return { writes, reads, replicas };
}

/** Whether two shards that both took themselves for the owner would do harm. */
export function needsOneOwner({ writes, reads }: Policy): boolean {
  return writes === "primary" || reads === "primary";
}

export function without<Item extends string | Shard>(items: readonly Item[], id: string): Item[] {
  return items.filter((item) => (typeof item === "string" ? item : item.id) !== id);
}
