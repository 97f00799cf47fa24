// A request with a key: wait out a pause, then run the shard's own code, forward, or relay.
import type { Tenure } from "../../protocol/handoff.ts";
import { HOLDERS_HEADER, MOVED_HEADER, STAMP_HEADER } from "../../protocol/names.ts";
import { drop, isRead, QUORUM_HEADER } from "../../protocol/quorum.ts";
import { Stamps } from "../../protocol/stamp.ts";
import { RecordShard } from "../record-shard.ts";
import { Refusal, unavailable } from "../refusal.ts";
import type { Place } from "../scope.ts";
import type { Shard } from "../shard.ts";
import type { Visit } from "../visits.ts";
import { type Access, accessFor, checkAboveFloor, type Handler } from "./access.ts";
import { confirmationFor, type Decision, decide, type Obstacle, obstacleFor, type Pauses } from "./decide.ts";
import { forward, misdirected, withHolders, withMoved } from "./forward.ts";
import { type Holders, relay, stampOnly } from "./relay.ts";
import { movedHeader, type Route } from "./route.ts";
import { TAKE_HEADER, take, writeBack } from "./write-back.ts";

/** How long a request waits for a decision, or for the shard's enrolment. */
const HOLD_MS = 5_000;
const CONFIRM_AGAIN_MS = 1_000;

export class Server {
  readonly #shard: Shard;
  readonly #pauses: Pauses;
  readonly #stamps = new Stamps();

  constructor(shard: Shard, pauses: Pauses) {
    this.#shard = shard;
    this.#pauses = pauses;
  }

  /** `caller` is the peer that forwarded the request, if one did. */
  async serve(request: Request, route: Route, handler: Handler, caller?: string): Promise<Response> {
    const { headers } = request;
    const arrival = {
      route,
      caller,
      isRead: isRead(request.method) && !headers.has(TAKE_HEADER),
      isForWrite: headers.get(QUORUM_HEADER) === "stamp",
      hasStamp: headers.has(STAMP_HEADER) || headers.has(TAKE_HEADER),
      isUpgrade: headers.has("upgrade"),
    };
    const decideNow = (): Decision => decide(this.#shard, this.#pauses, arrival);
    const { claim } = this.#shard.state;
    if (claim.catchUp) {
      // The sender may know of a commit that has reached only another process of this shard.
      const { kind } = decideNow();
      if (kind === "misdirect" || (kind === "forward" && caller !== undefined)) await claim.catchUp();
    }
    for (;;) {
      const response = await this.#whenClear(decideNow, (decision) =>
        this.#act(decision, request, route, handler),
      );
      if (response) return response;
    }
  }

  /** For work that no request carries. Throws if the key is not this shard's to change. */
  run<Result>(place: Place, work: (access: Access) => Result | Promise<Result>): Promise<Result> {
    const shard = this.#shard;
    const decideNow = (): Obstacle | { kind: "serve" } =>
      obstacleFor(shard, this.#pauses, place, true) ?? confirmationFor(shard) ?? { kind: "serve" };
    return this.#whenClear(decideNow, () => {
      if (shard.directory && (shard.barred || !shard.holds(place)))
        throw new Refusal(421, "not_the_holder", "this shard does not hold the key");
      const visit = shard.visits.enter(place, true);
      return this.#during(visit, () => work(accessFor(shard, visit, { stamps: this.#stamps })));
    });
  }

  /** Calls `act` with no `await` after the decision, so that no pause can begin between the two. */
  async #whenClear<Clear extends { kind: string }, Result>(
    decideNow: () => Obstacle | Clear,
    act: (decision: Exclude<Clear, Obstacle>) => Promise<Result>,
  ): Promise<Result> {
    const { state, visits, witnesses, successor } = this.#shard;
    const deadline = Date.now() + HOLD_MS;
    const rechecking = witnesses.recheck();
    if (rechecking) await rechecking;
    for (;;) {
      if (!state.claim.isFresh) await state.claim.check();
      const decision = decideNow();
      if (!("refusal" in decision)) return act(decision as Exclude<Clear, Obstacle>);
      if (decision.kind === "refuse" || Date.now() >= deadline) throw decision.refusal;
      const isConfirming = decision.kind === "confirm";
      const asked = this.#shard.barred === "retired" ? successor : witnesses;
      if (isConfirming) void asked.confirm().then(() => visits.wake());
      const waitMs = Math.min(deadline - Date.now(), isConfirming ? CONFIRM_AGAIN_MS : HOLD_MS);
      await visits.until(() => decideNow().kind !== decision.kind, waitMs);
    }
  }

  /** Undefined for a read whose key moved while it ran, and which must be decided anew. */
  async #act(
    decision: Exclude<Decision, Obstacle>,
    request: Request,
    route: Route,
    handler: Handler,
  ): Promise<Response | undefined> {
    if (decision.kind === "misdirect") return misdirected(decision.version, decision.holder);
    const { tenure } = decision;
    if (!tenure) return this.#serveHere(request, route, handler);
    const onward = { ...route, version: Math.max(route.version, tenure.version) };
    if (decision.kind === "forward")
      return forward(this.#shard, request, { ...onward, stale: decision.isStale }, tenure, decision.to);
    if (decision.kind === "serve" && !decision.isStale)
      return this.#serveHere(request, onward, handler, tenure);
    if (request.headers.has(TAKE_HEADER)) throw unavailable("stale_peer", "the key has other holders by now");

    const response =
      decision.kind === "relay"
        ? await relay(request, this.#holders(onward, tenure, handler), this.#stamps)
        : await this.#serveHere(request, onward, handler, tenure);
    if (
      !response ||
      response.status === 101 ||
      (response.status === 421 && response.headers.has(MOVED_HEADER))
    )
      return response;
    // With no shard named, the router takes this one answer for a quorum.
    return withMoved(response, movedHeader(tenure.version));
  }

  async #serveHere(
    request: Request,
    route: Route,
    handler: Handler,
    tenure?: Tenure,
  ): Promise<Response | undefined> {
    const shard = this.#shard;
    const { headers } = request;
    const isReading = isRead(request.method) && !headers.has(TAKE_HEADER);
    const given = headers.get(STAMP_HEADER) ?? undefined;
    checkAboveFloor(shard, given);
    const policy = tenure && shard.state.profile.directory?.policy;
    const visit = shard.visits.enter(route, !isReading);
    if (headers.has(TAKE_HEADER) && shard instanceof RecordShard)
      return this.#during(visit, () => take(shard, visit, headers));

    const idsRead = new Set<string>();
    const access = accessFor(shard, visit, {
      stamps: this.#stamps,
      given,
      idsRead,
      hasCopies: headers.has(HOLDERS_HEADER),
    });
    const replicates = !isReading && policy?.writes === "primary" && policy.replicas > 1 && tenure;
    const work = this.#during(visit, () =>
      handler(replicates ? withHolders(shard, request, replicates) : request, access),
    );
    const response = await (isReading && tenure ? this.#unlessMoved(visit, work) : work);
    const purpose = headers.get(QUORUM_HEADER);
    if (!response || purpose === null) return response;
    if (purpose === "stamp") return stampOnly(response, shard.directory?.floor);
    if (!tenure || policy?.writes === "primary") return response;
    return writeBack(request, response, this.#holders(route, tenure, handler), idsRead);
  }

  async #during<Result>(visit: Visit, work: () => Result | Promise<Result>): Promise<Result> {
    const { visits, state } = this.#shard;
    try {
      const result = await work();
      if (!state.claim.isFresh) await state.claim.check();
      return result;
    } catch (error) {
      // It may have thrown between a write and naming it.
      visit.changed.clear();
      visit.isWrite = true;
      throw error;
    } finally {
      visits.leave(visit);
    }
  }

  /** A long poll must neither hold up a pause nor go on reading from a shard that is deleting its copy. */
  async #unlessMoved(visit: Visit, work: Promise<Response>): Promise<Response | undefined> {
    const shard = this.#shard;
    const hasMoved = (): boolean => shard.barred !== undefined || !shard.serves(visit, true);
    const moved = new Promise<undefined>((resolve) => {
      visit.onMoved = () => (shard.repeatsReads || shard.barred) && hasMoved() && resolve(undefined);
    });
    const response = await Promise.race([work, moved]);
    // A read that wrote after the pause began may have missed the copy, so it stands only if the key stays.
    const isHeld = (): boolean => visit.isWrite && this.#pauses.holds(visit, false);
    if (response && isHeld()) await shard.visits.until(() => !isHeld(), HOLD_MS);
    if (response && !isHeld() && !(visit.isWrite && hasMoved())) return response;
    work.then(
      (response) => drop({ response }),
      () => {},
    );
    return undefined;
  }

  /** The key's holders, to be asked by a shard whose own view of them is current. */
  #holders(route: Route, tenure: Tenure, handler: Handler): Holders {
    const shard = this.#shard;
    const current = { ...route, stale: false };
    return {
      self: shard.id,
      ids: tenure.holders,
      policy: shard.state.profile.directory?.policy,
      send: (request, to) =>
        to === shard.id
          ? this.serve(request, current, handler)
          : forward(shard, request, current, tenure, to),
    };
  }
}
