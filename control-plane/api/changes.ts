// The calls that change a ring. Each names the proposal to make; `change` does the rest.

import { enact } from "../core/change/enact.ts";
import { abortPin, commitPins, pausePin, removePin, setPins } from "../core/change/pins.ts";
import type { Intent, Proposal } from "../core/change/proposal.ts";
import { applySpec, deleteRing, rollBack } from "../core/change/ring.ts";
import { demoteShard, findShard, patchShard, putShard, removeShard } from "../core/change/shards.ts";
import { abort, checkFenced, commit, pause } from "../core/change/staged.ts";
import type { Plane } from "../core/plane.ts";
import { hasAutoHandoff, type RingState } from "../core/state/ring-state.ts";
import { guardOnlyCopies } from "../features/handoff/index.ts";
import { renewLease } from "../features/leases.ts";
import { authoriseShard } from "./access/permissions.ts";
import type { Handlers, Reply } from "./call.ts";
import type { Token } from "./contract/admin.ts";
import type { CallName } from "./contract/index.ts";
import type { Outcome } from "./contract/plan.ts";

interface ChangeCall {
  readonly plane: Plane;
  readonly caller: Token;
  readonly params: { readonly ring: string };
  readonly query: Pick<Intent, "dryRun" | "force" | "steps" | "everyMs"> & { readonly reason?: string };
  commit(write: () => Reply<Outcome>): Response;
}

const STATUS = { created: 201, changed: 200, staged: 202, unchanged: 200, deleted: 200 };

export async function change(
  call: ChangeCall,
  propose: (intent: Intent) => Proposal,
  afterwards?: () => void,
): Promise<Response> {
  const { plane, caller, params, query } = call;
  const { dryRun = false, force = false, steps, everyMs, reason } = query;
  const version = plane.rings.nextVersion(params.ring);
  const author = { by: caller.name, reason };
  const intent = {
    ring: params.ring,
    version,
    at: plane.now(),
    author,
    dryRun,
    force,
    steps,
    everyMs,
    onlyRings: caller.rings,
  };
  const proposal = propose(intent);

  const { before, after } = proposal;
  if (before && !before.staged && after?.staged && hasAutoHandoff(before)) {
    await guardOnlyCopies(plane, before, after.staged.layout, { force, dryRun });
    // That was the only wait. If the ring changed during it, start again from what it is now.
    if (plane.rings.get(params.ring) !== before) return change(call, propose, afterwards);
  }
  return call.commit(() => {
    const outcome = enact(plane, proposal, intent);
    if (!dryRun) afterwards?.();
    return { status: dryRun ? 200 : STATUS[outcome.result], body: outcome };
  });
}

/** For a change to a ring that must exist. */
export function edit(
  call: ChangeCall,
  propose: (ring: RingState, intent: Intent) => Proposal,
  afterwards?: () => void,
): Promise<Response> {
  return change(call, (intent) => propose(call.plane.rings.require(intent.ring), intent), afterwards);
}

function fenced(proposal: Proposal, isFenced: boolean): Proposal {
  checkFenced(proposal.before!, isFenced);
  return proposal;
}

export const changeHandlers = {
  "PUT /v1/rings/{ring}": (call) => change(call, (intent) => applySpec(call.plane, call.body, intent)),
  "DELETE /v1/rings/{ring}": (call) => edit(call, deleteRing),
  "POST /v1/rings/{ring}/rollback": (call) =>
    change(call, (intent) => rollBack(call.plane, call.body.version, intent)),

  "PUT /v1/rings/{ring}/shards/{id}": (call) => {
    const { plane, caller, params, body } = call;
    const isLease = body.leaseMs !== undefined;
    const propose = (ring: RingState, intent: Intent): Proposal => {
      const existing =
        findShard(ring.layout, params.id) ?? (ring.staged && findShard(ring.staged.layout, params.id));
      authoriseShard(caller, { ...body, id: params.id }, existing);
      const proposal = putShard(plane, ring, params.id, body, intent);
      return isLease ? { ...proposal, action: "lease", danger: undefined } : proposal;
    };
    return edit(
      call,
      propose,
      () => isLease && renewLease(plane, plane.rings.require(params.ring), params.id),
    );
  },
  "PATCH /v1/rings/{ring}/shards/{id}": (call) =>
    edit(call, (ring, intent) => patchShard(call.plane, ring, call.params.id, call.body, intent)),
  "DELETE /v1/rings/{ring}/shards/{id}": (call) =>
    edit(call, (ring, intent) => removeShard(ring, call.params.id, intent)),
  "POST /v1/rings/{ring}/shards/{id}/demote": (call) =>
    edit(call, (ring, intent) => demoteShard(ring, call.params.id, intent)),

  "POST /v1/rings/{ring}/commit": (call) => edit(call, (ring) => fenced(commit(ring), call.query.fenced)),
  "POST /v1/rings/{ring}/abort": (call) => edit(call, abort),
  "POST /v1/rings/{ring}/pause": (call) => edit(call, (ring) => pause(ring, true)),
  "POST /v1/rings/{ring}/resume": (call) => edit(call, (ring) => pause(ring, false)),

  "PATCH /v1/rings/{ring}/pins": (call) =>
    edit(call, (ring, intent) =>
      setPins(
        ring,
        Object.entries(call.body.pins).map(([key, pin]) => ({ key, pin })),
        intent,
      ),
    ),
  "PUT /v1/rings/{ring}/pins/{key}": (call) =>
    edit(call, (ring, intent) => setPins(ring, [{ key: call.params.key, pin: call.body.shard }], intent)),
  "DELETE /v1/rings/{ring}/pins/{key}": (call) =>
    edit(call, (ring, intent) => removePin(ring, call.params.key, intent)),
  "POST /v1/rings/{ring}/pins/{key}/commit": (call) =>
    edit(call, (ring) => fenced(commitPins(ring, [call.params.key]), call.query.fenced)),
  "POST /v1/rings/{ring}/pins/{key}/abort": (call) => edit(call, (ring) => abortPin(ring, call.params.key)),
  "POST /v1/rings/{ring}/pins/{key}/pause": (call) =>
    edit(call, (ring) => pausePin(ring, call.params.key, true)),
  "POST /v1/rings/{ring}/pins/{key}/resume": (call) =>
    edit(call, (ring) => pausePin(ring, call.params.key, false)),
} satisfies Partial<Handlers<CallName>>;
