// A request with a key: wait out a pause, then run the shard's own code, forward, or relay.
import type { Tenure } from "../protocol/handoff.ts";
import { MOVED_HEADER, STAMP_HEADER } from "../protocol/names.ts";
import { isRead, majorityOf } from "../protocol/quorum.ts";
import { Stamps } from "../protocol/stamp.ts";
import { forward, misdirected, withHolders, withMoved } from "./forward.ts";
import type { Visit } from "./gate.ts";
import type { Participant } from "./participant.ts";
import { Refusal } from "./refusal.ts";
import { relay } from "./relay.ts";
import { movedHeader, type Route } from "./route.ts";
import type { Place } from "./scope.ts";
import type { Shard } from "./shard.ts";
import type { Standing } from "./standing.ts";

/** How long a request waits for a decision, or for the shard's enrolment. */
const HOLD_MS = 5_000;

/** Leave to work on one key, until the handler returns. */
export interface Access extends Place {
  /** The key's holders, owner first, as this shard knows them. Empty on a ring with manual handoffs. */
  readonly holders: readonly string[];
  /** Whether other shards have copies, so that a delete must leave a tombstone. */
  readonly replicated: boolean;
  /** The stamp for a record that now has `held`. Undefined if the write is no newer: skip it, and answer 2xx. */
  stamp(held?: string): string | undefined;
  /** Names a record that was changed. A write that names none is taken to have changed any of the key's. */
  wrote(id: string): void;
}

/** `access` is undefined for a request with no key, such as a health check. */
export type Handler = (request: Request, access: Access | undefined) => Response | Promise<Response>;

export class Server {
  private readonly shard: Shard;
  private readonly participant: Participant;
  private readonly standing: Standing;
  private readonly stamps = new Stamps();

  constructor(shard: Shard, participant: Participant, standing: Standing) {
    this.shard = shard;
    this.participant = participant;
    this.standing = standing;
  }

  /** `caller` is the peer that forwarded the request, if one did. */
  async serve(request: Request, route: Route, handler: Handler, caller?: string): Promise<Response> {
    const { shard } = this;
    const isReading = isRead(request.method);
    const stamp = request.headers.get(STAMP_HEADER) ?? undefined;
    const run = (tenure?: Tenure, given = request): Promise<Response> =>
      this.visit(route, tenure, isReading, stamp, (access) => handler(given, access));
    if (this.isManual() && !route.auto) return caller === undefined ? run() : misdirected(route.version);

    // No `await` may come between the last of these checks and the start of the visit.
    const deadline = Date.now() + HOLD_MS;
    while (this.mustWait(route, route.version)) await this.wait(route, route.version, deadline);
    const tenure = shard.ledger.profile.barred ? undefined : shard.ledger.tenureOf(route);
    if (!tenure || tenure.holders.length === 0) return misdirected(route.version);
    if (caller !== undefined && !tenure.holders.includes(caller) && !tenure.callers.includes(caller)) {
      return misdirected(tenure.version, shard.id);
    }

    const { writes, reads } = shard.ledger.profile.directory!.policy;
    const rule = isReading ? reads : writes;
    const stale = route.stale || route.version < tenure.since;
    const onward = { ...route, version: Math.max(route.version, tenure.version), stale };
    if (!shard.serves(route, isReading)) {
      const to = (rule !== "primary" && tenure.successor) || tenure.holders[0]!;
      return forward(shard, request, onward, tenure, to);
    }
    const needsQuorum = rule === "majority" || rule === "all";
    // A write with no stamp comes from a router that still sends to the owner alone.
    const relays =
      needsQuorum && (stale || (!isReading && stamp === undefined)) && !request.headers.has("upgrade");
    const replicates = !isReading && writes === "primary" && tenure.holders.length > 1;
    const runHere = (): Promise<Response> =>
      run(tenure, replicates ? withHolders(shard, request, tenure) : request);
    if (!relays && !stale) return runHere();

    const { holders } = tenure;
    const inSeat = { ...onward, stale: false };
    const response = await (relays
      ? relay(request, {
          holders,
          needed: rule === "all" ? holders.length : majorityOf(holders.length),
          stamp: this.stamps.next(),
          send: (copy, to) =>
            to === shard.id ? this.serve(copy, inSeat, handler) : forward(shard, copy, inSeat, tenure, to),
        })
      : runHere());
    // With no shard named, the router takes this one answer for a quorum.
    const isFinal =
      response.status === 101 || (response.status === 421 && response.headers.has(MOVED_HEADER));
    return isFinal ? response : withMoved(response, movedHeader(tenure.version));
  }

  /** For work that no request carries. Throws if the key is not this shard's to change. */
  async run<Result>(place: Place, work: (access: Access) => Result | Promise<Result>): Promise<Result> {
    if (this.isManual()) return this.visit(place, undefined, false, undefined, work);
    const deadline = Date.now() + HOLD_MS;
    while (this.mustWait(place, 0)) await this.wait(place, 0, deadline);
    const { ledger } = this.shard;
    if (ledger.profile.barred || !this.shard.holds(place)) {
      throw new Refusal(421, "not_the_holder", "this shard does not hold the key");
    }
    return this.visit(place, ledger.tenureOf(place), false, undefined, work);
  }

  private isManual(): boolean {
    const { enrolled, directory } = this.shard.ledger.profile;
    return !enrolled || directory?.releasedAt !== undefined;
  }

  private isBlocked(place: Place, version: number): boolean {
    const { enrolled, directory } = this.shard.ledger.profile;
    return !enrolled || version > (directory?.releasedAt ?? Infinity) || this.participant.isFrozen(place);
  }

  private mustWait(place: Place, version: number): boolean {
    return this.isBlocked(place, version) || !this.standing.isKnown;
  }

  private async wait(place: Place, version: number, deadline: number): Promise<void> {
    if (!this.isBlocked(place, version)) {
      await this.standing.find();
      if (this.standing.isKnown) return;
      throw new Refusal(
        503,
        "unconfirmed",
        "this shard has just started, and no peer has confirmed that it is still an owner",
      );
    }
    if (await this.shard.gate.until(() => !this.isBlocked(place, version), deadline - Date.now())) return;
    throw this.participant.isFrozen(place)
      ? new Refusal(503, "handoff_pending", "the key is changing holders")
      : new Refusal(503, "not_enrolled", "the control plane has not given this shard its ownership");
  }

  private async visit<Result>(
    { hash, key }: Place,
    tenure: Tenure | undefined,
    isReading: boolean,
    given: string | undefined,
    work: (access: Access) => Result | Promise<Result>,
  ): Promise<Result> {
    const visit: Visit = { hash, key, changed: isReading ? undefined : "all" };
    const ids = new Set<string>();
    const holders = tenure?.holders ?? [];
    this.shard.gate.enter(visit);
    try {
      const result = await work({
        hash,
        key,
        holders,
        replicated: (this.shard.ledger.profile.directory?.policy.replicas ?? 1) > 1 || given !== undefined,
        stamp: (held = "") => {
          if (given === undefined) return this.stamps.next((Number.parseInt(held, 10) || 0) + 1);
          return given > held ? given : undefined;
        },
        wrote: (id) => void ids.add(id),
      });
      if (ids.size > 0) visit.changed = ids;
      return result;
    } catch (error) {
      // It may have thrown between a write and naming it.
      visit.changed = "all";
      throw error;
    } finally {
      this.shard.gate.leave(visit);
    }
  }
}
