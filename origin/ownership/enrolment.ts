// What the control plane asks and tells a shard outside of batches.
import { dequal } from "dequal/lite";
import {
  type BodyOf,
  type Directory,
  type Enrolment,
  type Greeting,
  PROTOCOL,
} from "../../protocol/handoff.ts";
import { conflict } from "../refusal.ts";
import type { Shard } from "../shard.ts";
import { enrolled } from "./edits.ts";
import type { Update } from "./state.ts";

const RETIRE_DRAIN_MS = 20_000;

type StoredDirectory = Omit<Directory, "peers">;

export async function greet(shard: Shard, { tenures }: BodyOf<"hello">): Promise<Greeting> {
  const { state, witnesses } = shard;
  if (shard.directory && !shard.barred && !witnesses.isConfirmed) await witnesses.confirm();
  const { sequence, enrolled, directory, version, movedTo, expiredBelow } = state.profile;
  const greeting = {
    protocol: PROTOCOL,
    instance: state.claim.instance,
    rival: state.claim.rival,
    hadRival: state.claim.wasTakenBack,
    isConfirmed: witnesses.isConfirmed,
    barred: shard.barred,
    movedTo,
    sequence: Math.max(sequence, directory?.sequence ?? 0),
    peers: Array.from(state.peers.values(), ({ id, url }) => ({ id, url })),
    vote: state.vote,
  };
  state.claim.wasTakenBack = false;
  if (!enrolled || !shard.directory) return greeting;
  const { policy, ousted, keepsTombstones, floor } = shard.directory;
  const witnessed = new Map(state.witnessed);
  if (witnesses.known) witnessed.set(shard.id, witnesses.known);
  return {
    ...greeting,
    hashing: enrolled.hashing,
    ring: enrolled.ring,
    policy,
    version,
    witnessed: [...witnessed],
    ousted,
    keepsTombstones,
    floor,
    expiredBelow,
    tenures: tenures ? state.tenures.all() : undefined,
  };
}

/** The shard holds exactly this from now on. It ends any vote: the control plane has decided by then. */
export async function enrol(
  shard: Shard,
  enrolment: Enrolment,
  others?: () => Update["others"],
): Promise<void> {
  const { id, state } = shard;
  const { peers, ...directory } = enrolment.directory;
  const { ring, hashing, version, recovering } = enrolment;
  const { sequence } = directory;
  const before = state.profile;
  checkNotLate(shard, sequence);
  const old = before.enrolled;
  const isOwn = old?.hashing === hashing && (old.ring ?? ring) === ring && (old.shard ?? id) === id;
  // Data may be moved by hand between the shards of a manual ring, disks and all.
  const isGuarded = old !== undefined && (old.hashing !== hashing || shard.directory !== undefined);
  if (!isOwn && isGuarded && (await shard.hasData())) {
    const isNamesake = (old.ring ?? ring) === ring && (old.shard ?? id) === id;
    throw conflict(
      "other_ring",
      isNamesake
        ? `shard ${id} has records under another hash or seed; restore a backup of the ring that they belong to, or give it an empty disk`
        : `shard ${id} has records of another shard or ring; give it its own disk, or an empty one`,
    );
  }
  await state.update(() => ({
    ...enrolled(state.tenures, id, enrolment, isOwn && shard.directory !== undefined),
    profile: {
      sequence,
      enrolled: { sequence, hashing, ring, shard: id },
      directory: merged(isOwn ? before.directory : undefined, directory),
      version,
      barred: recovering ? "recovering" : undefined,
      movedTo: undefined,
      mayHaveDeleted: recovering && (before.mayHaveDeleted || !keepsTombstones(before.directory)),
    },
    vote: null,
    peers,
    others: others?.(),
  }));
  shard.witnesses.reset();
  shard.ownershipChanged();
}

/** Also confirms the disk, since the control plane meets only an instance that it has vetted. */
export async function meet(shard: Shard, { peers, ...given }: Directory): Promise<void> {
  const { state } = shard;
  const known = state.profile.directory;
  if (given.sequence < (known?.sequence ?? 0)) return;
  const directory = merged(known, given);
  const asStored = JSON.parse(JSON.stringify({ ...directory, sequence: known?.sequence }));
  // A write would raise the mark, and so outdate an image that lacks nothing.
  if (
    !dequal(asStored, JSON.parse(JSON.stringify(known ?? {}))) ||
    !peers.every((peer) => state.knows(peer))
  ) {
    // The shards of a manual ring serve whatever they are sent.
    const freed = directory.releasedAt === undefined ? {} : { barred: undefined };
    await state.update({ profile: { directory, ...freed }, peers });
  }
  if (directory.releasedAt !== undefined) shard.witnesses.reset();
  shard.witnesses.isConfirmed = true;
  shard.visits.wake();
}

/** Another disk takes this one's place. Once this has answered, no record here changes again. */
export async function retire(shard: Shard, { sequence, url }: BodyOf<"retire">): Promise<void> {
  const { state, visits } = shard;
  checkNotLate(shard, sequence);
  await state.update({ profile: { sequence, barred: "retired", movedTo: url } });
  shard.ownershipChanged();
  if (!(await visits.until(() => visits.writesIn().length === 0, RETIRE_DRAIN_MS))) {
    throw conflict("busy", `a write at the old address of shard ${shard.id} is still running`);
  }
}

export function checkNotLate({ id, state }: Shard, sequence: number): void {
  if (sequence <= state.profile.sequence) throw conflict("out_of_date", `shard ${id} has had a later call`);
}

export function keepsTombstones(directory: StoredDirectory | undefined): boolean {
  return directory !== undefined && (directory.keepsTombstones === true || directory.policy.replicas > 1);
}

/** A control plane that has lost its state says less than it once did, and none of this may be forgotten. */
function merged(known: StoredDirectory | undefined, given: StoredDirectory): StoredDirectory {
  const ousted = [...(known?.ousted ?? []), ...given.ousted].sort((a, b) => a[1] - b[1]);
  return {
    ...given,
    ousted: [...new Map(ousted)],
    keepsTombstones: keepsTombstones(known) || keepsTombstones(given),
    floor: [known?.floor, given.floor]
      .filter((floor) => floor !== undefined)
      .sort()
      .at(-1),
  };
}
