// The one path by which a ring changes.
import { addressesLeft, addressOf } from "../../../ring/build/addresses.ts";
import type { Plan } from "../../../ring/build/plan.ts";
import { admit, type Circumstances, type Judgement, judge } from "../gate/index.ts";
import { reachNotes } from "../gate/limits.ts";
import type { Hooks, Inspection, Loss } from "../hooks.ts";
import type { Plane } from "../plane.ts";
import { Problem } from "../problem.ts";
import { isStore, type RingState } from "../state/ring-state.ts";
import { covers, toInspect, withConsent } from "./inspection.ts";
import { type Draft, type Intent, makesVersion, type Proposal, type Result, type Terms } from "./proposal.ts";
import { describeLosses, summarise } from "./summary.ts";

const INSPECTIONS_MAX = 3;
const FORMER_ADDRESSES_KEPT = 1_000;

/** What a call did to a ring, or in a dry run, would do. */
export interface Outcome {
  readonly ring: string;
  readonly result: Result;
  readonly dryRun: boolean;
  readonly needsForce: boolean;
  readonly needsAbandon: readonly string[];
  readonly fromVersion: number;
  readonly version: number;
  readonly plan: Plan & Omit<Inspection, "losses" | "notes"> & { readonly lost: readonly Loss[] };
}

export class Changes {
  readonly #plane: Plane;
  readonly #hooks: readonly Hooks[];

  constructor(plane: Plane, hooks: readonly Hooks[]) {
    this.#plane = plane;
    this.#hooks = hooks;
  }

  /** It holds only until the ring's next version. */
  intent(request: Omit<Intent, "version" | "at">): Intent {
    return { ...request, version: this.#plane.rings.nextVersion(request.ring), at: this.#plane.now() };
  }

  /** An operator's change. `finish` is called with no `await` since the proposal was made, and runs `enact`. */
  async request<Answer>(
    request: Omit<Intent, "version" | "at">,
    propose: (intent: Intent) => Proposal,
    finish: (enact: () => Outcome) => Answer,
  ): Promise<Answer> {
    const { rings } = this.#plane;
    const inspector = this.#hooks.find((hooks) => hooks.inspect);
    let proposal = propose(this.intent(request));
    for (let round = 0; round < INSPECTIONS_MAX; round++) {
      const proposed = toInspect(proposal, request);
      if (!proposed || !inspector?.inspect) return finish(() => this.#enact(proposal, request));
      const record = rings.record(request.ring);
      const inspection = await inspector.inspect(proposed);
      const isCurrent = rings.record(request.ring) === record;
      if (!isCurrent) proposal = propose(this.intent(request));
      // Batches make versions all the time, so the findings hold for as long as the change is the same.
      if (isCurrent || covers(proposed, toInspect(proposal, request)))
        return finish(() => this.#enact(proposal, request, inspection));
    }
    throw new Problem(
      "stale_version",
      `Ring "${request.ring}" kept changing while its shards were asked, so nothing was changed. Repeat the call.`,
    );
  }

  /** A change that the control plane makes by itself, with no consent. Returns the ring's version after it. */
  make(change: Draft | Proposal, by: string): number {
    if (change.before !== this.#plane.rings.get(change.ring))
      throw new Error(`ring ${change.ring} has changed since this change to it was worked out`);
    this.commit(["plan" in change ? withEntry(change) : change], { author: { by } });
    return this.#plane.rings.requireRecord(change.ring).version;
  }

  /** The only function that makes versions: all of the drafts pass the gate and are stored, or none. */
  commit(drafts: readonly Draft[], terms: Terms, circumstances?: Circumstances): Judgement {
    const plane = this.#plane;
    const judgement = judge(
      plane,
      drafts.map((draft) => settled(draft, plane.rings.nextVersion(draft.ring))),
      terms,
      circumstances,
    );
    if (terms.dryRun) return judgement;
    admit(judgement, terms);

    plane.transaction(() => {
      for (const { draft, lost } of judgement.rings) {
        const {
          ring: name,
          before,
          after,
          version = plane.rings.nextVersion(name),
          transition,
          entry,
          history,
          holdsRoutes = true,
        } = draft;
        if (!makesVersion(draft)) continue;
        const keepsData = !after && before && isStore(before) && draft.givesUpAll === undefined;
        const gaveUp = lost.length > 0 ? `; gave up ${describeLosses(lost)}` : "";
        plane.rings.save({
          name,
          version,
          live: after,
          deleted: keepsData ? { ring: { ...before, pending: [] }, holdsRoutes } : undefined,
          entry: entry && { ...entry, summary: entry.summary + gaveUp, at: plane.now(), ...terms.author },
          history,
        });
        const abandoned = lost.map(({ shard }) => shard);
        for (const hooks of this.#hooks)
          hooks.onVersion?.({ ring: name, version, transition, before, after, abandoned });
      }
    });
    return judgement;
  }

  #enact(proposed: Proposal, given: Terms, inspection?: Inspection): Outcome {
    const { losses = [], notes = [], ...size } = inspection ?? {};
    const { proposal, terms } = withConsent(proposed, given, losses);
    const { ring, result, plan } = proposal;
    const { rings } = this.#plane;
    const fromVersion = rings.get(ring)?.version ?? 0;
    const judgement = this.commit([withEntry(proposal)], terms);
    return {
      ring,
      result,
      dryRun: terms.dryRun ?? false,
      needsForce: judgement.dangers.length > 0,
      needsAbandon: judgement.needsAbandon,
      fromVersion,
      version: terms.dryRun ? fromVersion : rings.requireRecord(ring).version,
      plan: {
        ...plan,
        ...size,
        lost: judgement.rings.flatMap(({ lost }) => lost),
        notes: [...plan.notes, ...reachNotes(this.#plane, proposal), ...notes, ...judgement.notes],
      },
    };
  }
}

function withEntry(proposal: Proposal): Draft {
  return {
    ...proposal,
    entry: { action: proposal.action, summary: summarise(proposal), moved: proposal.plan.moved },
  };
}

function settled(draft: Draft, nextVersion: number): Draft {
  const { before, after, version = nextVersion } = draft;
  return after && makesVersion(draft)
    ? { ...draft, after: withAddressesNoted(before, { ...after, version }) }
    : draft;
}

/** What follows from any version of a store: addresses that it leaves are remembered, and a shard that has left stops moving. */
function withAddressesNoted(before: RingState | undefined, after: RingState): RingState {
  if (!before || !isStore(before) || before.layout.spec.shards === after.layout.spec.shards) return after;
  const left = addressesLeft(before.layout.spec, after.layout.spec);
  if (left.length === 0) return after;
  const former = [...after.formerAddresses, ...left.map((old): [string, string] => [addressOf(old), old.id])];
  const isMember = (shard: string): boolean => after.layout.spec.shards.some(({ id }) => id === shard);
  return {
    ...after,
    formerAddresses: [...new Map(former.map((entry) => [entry.join(" "), entry])).values()].slice(
      -FORMER_ADDRESSES_KEPT,
    ),
    pending: after.pending.filter((change) => change.kind !== "address" || isMember(change.shard)),
  };
}
