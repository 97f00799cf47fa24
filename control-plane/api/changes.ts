// The calls that change a ring. Each names the proposal to make; `change` does the rest.

import type { Outcome } from "../core/change/changes.ts";
import { abort, commitByHand, pause } from "../core/change/pending.ts";
import { removePin, setPins } from "../core/change/pins.ts";
import type { Intent, Proposal } from "../core/change/proposal.ts";
import { applySpec, deleteRing, rollBack } from "../core/change/ring.ts";
import { demoteShard, patchShard, putShard, removeShard, shardOf } from "../core/change/shards.ts";
import { checkWorkersDev } from "../core/gate/limits.ts";
import type { Core } from "../core/index.ts";
import type { RingState } from "../core/state/ring-state.ts";
import { authoriseShard } from "./access/permissions.ts";
import type { Handlers, Reply } from "./call.ts";
import type { Token } from "./contract/admin.ts";
import type { CallName } from "./contract/index.ts";

interface ChangeCall extends Core {
  readonly caller: Token;
  readonly request: Request;
  readonly params: { readonly ring: string };
  readonly query: Pick<Intent, "dryRun" | "force" | "abandon" | "steps" | "everyMs"> & {
    readonly reason?: string;
  };
  commit(write: () => Reply<Outcome>): Response;
}

const STATUS = { created: 201, changed: 200, staged: 202, unchanged: 200, deleted: 200 };

function change(
  call: ChangeCall,
  propose: (intent: Intent) => Proposal,
  afterwards?: () => void,
): Promise<Response> {
  const { changes, caller, params, query } = call;
  const { dryRun, force, abandon, steps, everyMs, reason } = query;
  const author = { by: caller.name, reason };
  const request = {
    ring: params.ring,
    author,
    dryRun,
    force,
    abandon,
    steps,
    everyMs,
    onlyRings: caller.rings,
  };
  const proposeReachable = (intent: Intent): Proposal => {
    const proposal = propose(intent);
    checkWorkersDev(call.plane, proposal, new URL(call.request.url).hostname);
    return proposal;
  };
  return changes.request(request, proposeReachable, (enact) =>
    call.commit(() => {
      const outcome = enact();
      if (!dryRun) afterwards?.();
      return { status: dryRun ? 200 : STATUS[outcome.result], body: outcome };
    }),
  );
}

/** For a change to a ring that must exist. `afterwards` runs in the transaction of a real call. */
export function edit(
  call: ChangeCall,
  propose: (ring: RingState, intent: Intent) => Proposal,
  afterwards?: () => void,
): Promise<Response> {
  return change(call, (intent) => propose(call.plane.rings.require(intent.ring), intent), afterwards);
}

export const changeHandlers = {
  "PUT /v1/rings/{ring}": (call) => change(call, (intent) => applySpec(call.plane, call.body, intent)),
  "DELETE /v1/rings/{ring}": (call) => change(call, (intent) => deleteRing(call.plane, intent)),
  "POST /v1/rings/{ring}/rollback": (call) =>
    change(call, (intent) => rollBack(call.plane, call.body.version, intent)),

  "PUT /v1/rings/{ring}/shards/{id}": (call) => {
    const { plane, hooks, caller, params, body } = call;
    const isLease = body.leaseMs !== undefined;
    const propose = (ring: RingState, intent: Intent): Proposal => {
      authoriseShard(caller, { ...body, id: params.id }, shardOf(ring, params.id));
      const proposal = putShard(plane, ring, params.id, body, intent);
      return isLease ? { ...proposal, action: "lease", dangers: [] } : proposal;
    };
    return edit(call, propose, () => {
      for (const each of isLease ? hooks : []) each.onLease?.(plane.rings.require(params.ring), params.id);
    });
  },
  "PATCH /v1/rings/{ring}/shards/{id}": (call) =>
    edit(call, (ring, intent) => patchShard(call.plane, ring, call.params.id, call.body, intent)),
  "DELETE /v1/rings/{ring}/shards/{id}": (call) =>
    edit(call, (ring, intent) => removeShard(ring, call.params.id, intent)),
  "POST /v1/rings/{ring}/shards/{id}/demote": (call) =>
    edit(call, (ring, intent) => demoteShard(ring, call.params.id, intent)),

  "POST /v1/rings/{ring}/commit": (call) =>
    edit(call, (ring) => commitByHand(ring, undefined, call.query.fenced)),
  "POST /v1/rings/{ring}/abort": (call) => edit(call, (ring) => abort(ring)),
  "POST /v1/rings/{ring}/pause": (call) => edit(call, (ring) => pause(ring, undefined, true)),
  "POST /v1/rings/{ring}/resume": (call) => edit(call, (ring) => pause(ring, undefined, false)),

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
    edit(call, (ring) => commitByHand(ring, call.params.key, call.query.fenced)),
  "POST /v1/rings/{ring}/pins/{key}/abort": (call) => edit(call, (ring) => abort(ring, call.params.key)),
  "POST /v1/rings/{ring}/pins/{key}/pause": (call) =>
    edit(call, (ring) => pause(ring, call.params.key, true)),
  "POST /v1/rings/{ring}/pins/{key}/resume": (call) =>
    edit(call, (ring) => pause(ring, call.params.key, false)),
} satisfies Partial<Handlers<CallName>>;
