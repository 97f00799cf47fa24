// A driver for each ring that has, or has had, automatic handoffs.
import type { VersionMade } from "../../core/hooks.ts";
import type { Core } from "../../core/index.ts";
import { hasAutoHandoff, type RingState } from "../../core/state/ring-state.ts";
import { Driver } from "./driver.ts";
import { type Format1, fromFormat1 } from "./format-1.ts";
import { Line } from "./line.ts";
import { Roster, stateKey } from "./roster.ts";
import { blankState, fromStored, type HandoffState, newMember, type StoredState, toStored } from "./state.ts";

export class Drivers {
  readonly #core: Core;
  /** Null for a ring that needs none. The ring served last comes last. */
  readonly #known = new Map<string, Driver | null>();

  constructor(core: Core) {
    this.#core = core;
  }

  of(name: string): Driver | undefined {
    if (!this.#known.has(name)) this.#known.set(name, this.#start(name));
    return this.#known.get(name) ?? undefined;
  }

  /** A deleted store's shards may still await a decision. */
  all(): Driver[] {
    const { rings } = this.#core.plane;
    for (const { name } of rings.records()) this.of(name);
    return [...this.#known].flatMap(([name, driver]) => (driver && rings.lastLive(name) ? driver : []));
  }

  putLast(driver: Driver): void {
    const { name } = driver.context.roster;
    if (this.#known.get(name) !== driver) return;
    this.#known.delete(name);
    this.#known.set(name, driver);
  }

  drop({ context: { roster } }: Driver): void {
    if (!roster.isSuperseded) this.#known.delete(roster.name);
    roster.isSuperseded = true;
  }

  /** Runs in the version's transaction, so the state never lags behind the ring. */
  onVersion(made: VersionMade): void {
    const { ring: name, transition, before, after } = made;
    const isSwitch = before && after && hasAutoHandoff(before) !== hasAutoHandoff(after);
    const ring = this.#core.plane.rings.lastLive(name);
    if (ring && transition !== "created" && transition !== "recovered" && !isSwitch) {
      if (this.#known.get(name) === null) this.#known.delete(name);
      return;
    }
    const driver = this.#known.get(name);
    const old = driver ? fromStored(toStored(driver.context.roster.state)) : this.#load(name);
    if (driver) this.drop(driver);
    this.#known.delete(name);
    const state = ring && stateAfter(made, ring, old);
    const { plane } = this.#core;
    if (state) plane.blobs.putJson(stateKey(name), toStored({ ...state, eventfulAt: plane.now() }));
  }

  #start(name: string): Driver | null {
    const { plane, changes } = this.#core;
    const ring = plane.rings.lastLive(name);
    const state = ring && (this.#load(name) ?? (hasAutoHandoff(ring) ? unknownState(ring) : undefined));
    if (!state) return null;
    const roster = new Roster(plane, name, state);
    return new Driver({ plane, changes, roster, line: new Line(plane, roster) });
  }

  #load(name: string): HandoffState | undefined {
    const stored = this.#core.plane.blobs.getJson<StoredState | Format1>(stateKey(name));
    return stored && (stored.format === undefined ? fromFormat1(stored) : fromStored(stored));
  }
}

function stateAfter(
  { transition, version }: VersionMade,
  ring: RingState,
  old: HandoffState | undefined,
): HandoffState | undefined {
  if (!hasAutoHandoff(ring)) {
    if (!old) return undefined;
    for (const member of old.members.values()) member.leftovers = undefined;
    return { ...old, isNew: false, needsSurvey: false, releasedAt: old.releasedAt ?? version };
  }
  if (transition === "recovered") return unknownState(ring, old);
  const isNew = transition === "created";
  // Keys may have been moved by hand, or given up, so what was known of the shards is of no use.
  // Where nothing was known, the shards may belong to a ring of this name that a lost control plane had.
  const members = new Map(ring.layout.spec.shards.map((shard) => [shard.id, newMember(shard, "joining")]));
  return blankState({
    members,
    sequence: old?.sequence ?? 0,
    expiry: old?.expiry,
    idBlocks: isNew ? undefined : old?.idBlocks,
    isNew,
    needsSurvey: isNew && !old,
  });
}

/** What is known of the disks still holds, since they only move on. The rest must be asked. */
function unknownState(ring: RingState, old: HandoffState = blankState()): HandoffState {
  for (const shard of ring.layout.spec.shards) {
    const known = old.members.get(shard.id);
    old.members.set(shard.id, {
      ...newMember(known?.address ?? shard, "unsurveyed"),
      progress: known?.progress,
    });
  }
  return { ...old, isNew: false, needsSurvey: true, releasedAt: undefined };
}
