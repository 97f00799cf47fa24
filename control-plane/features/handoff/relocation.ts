// Moves a shard to a new address. The disk there becomes an exact copy of the old one, which then serves no more.
// It lives in memory, and begins again after a restart, sending only what differs.
import { type Greeting, type Position, PROTOCOL } from "../../../protocol/handoff.ts";
import { isBehind } from "../../../protocol/progress.ts";
import { destinationOf } from "../../core/change/addresses.ts";
import { complete } from "../../core/change/pending.ts";
import { type PendingAddress, pendingAddresses } from "../../core/state/ring-state.ts";
import { sendOwnership } from "./chores.ts";
import { AUTHOR, type Context } from "./context.ts";
import { isHolder } from "./holdings.ts";
import type { Callee } from "./line.ts";
import { beginMending, prospectOf } from "./mending.ts";
import { type Member, owedTo, type Stage } from "./state.ts";
import { damageIn } from "./vetting.ts";

type Phase =
  | { readonly name: "greet" }
  | { readonly name: "enrol" | "retire"; readonly target: Callee }
  /** The first copy is made while the old disk serves, so that the last has little to send. */
  | { readonly name: "copy" | "last copy"; readonly target: Callee; readonly after?: Position }
  | { readonly name: "moved" };

export class Relocation {
  static readonly CALLS = 2;
  readonly move: PendingAddress;
  phase: Phase = { name: "greet" };
  readonly #context: Context;
  readonly #member: Member;

  constructor(context: Context, move: PendingAddress) {
    this.#context = context;
    this.move = move;
    this.#member = context.roster.member(move.shard);
  }

  /** Throws with the reason if the move cannot go on for now. */
  async step(): Promise<void> {
    this.phase = await this.#next(this.phase);
  }

  async #next(phase: Phase): Promise<Phase> {
    const { roster, line } = this.#context;
    const member = this.#member;
    switch (phase.name) {
      case "greet":
        return this.#greet();
      case "enrol":
        await sendOwnership(this.#context, phase.target, { recovering: true });
        return { name: "copy", target: phase.target };
      case "retire":
        if (!this.#isWanted()) return { name: "moved" };
        member.isRetiring = true;
        roster.save();
        await line.call(member, "retire", { sequence: roster.nextSequence(), url: this.move.url });
        return { name: "last copy", target: phase.target };
      case "copy":
      case "last copy": {
        const { target, after } = phase;
        const peer = await line.peerAt(member.address, member.address.id);
        const { next } = await line.call(target, "refill", {
          peer,
          instance: member.instance,
          earlier: [],
          after,
        });
        if (next) return { ...phase, after: next };
        if (phase.name === "copy") return { name: "retire", target };
        return this.#commit(
          { name: "mending", isAbandoned: false, refill: { sources: [], done: 0 } },
          target,
        );
      }
      case "moved":
        return phase;
    }
  }

  async #greet(): Promise<Phase> {
    const { roster, line } = this.#context;
    const member = this.#member;
    const { id } = member.address;
    const isEmptyHanded = !isHolder(roster.ring.layout, id) && !owedTo(roster.state, id);
    if (member.stage.name === "joining" || isEmptyHanded) return this.#commit({ name: "joining" });

    const address = destinationOf(this.move);
    const arrived = await line.hello(address, { claims: true }).catch((cause: Error) => {
      throw new Error(`it cannot be greeted at its new address (${cause.message})`, { cause });
    });
    const isThere = (instance: string | undefined): boolean =>
      instance !== undefined && instance === arrived.instance;
    if (isThere(member.instance)) return this.#commit(member.stage);
    const old: Greeting | undefined = await line.hello(member.address, {}).catch(() => undefined);
    // The same process, or the same storage.
    if (isThere(old?.instance) || isThere(old?.rival)) return this.#commit(member.stage);
    if (member.stage.name === "damaged" && old?.instance === member.instance && old?.barred)
      return this.#leaveDamagedDisk(arrived);

    if ((arrived.protocol ?? 1) < PROTOCOL || (old && member.hasOldKit))
      throw new Error("the origin kit must be upgraded at both addresses before it can move");
    if (!old && this.move.abandoned.includes(id)) return this.#commit({ name: "mending", isAbandoned: true });
    if (!old) {
      throw new Error(
        `its old address does not answer, and may still be serving; bring it back, or stop it and repeat the change with --abandon ${id}`,
      );
    }
    if (old.tables || arrived.tables) {
      throw new Error(
        `its new address has another database. To move it there, run "ringway abort ${roster.name}", add that as a new shard, and remove this one`,
      );
    }
    if (member.stage.name !== "current" || old.instance !== member.instance || owedTo(roster.state, id)) {
      if (member.contact) member.contact.isVetted = false;
      throw new Error("its old address is not ready to be copied from");
    }
    const isInService = arrived.hashing === old.hashing && (arrived.barred ?? "outdated") === "outdated";
    // The old disk may have been enrolled anew since, so its number proves nothing.
    const isAhead =
      old.progress &&
      arrived.progress &&
      isBehind({ ...old.progress, disk: arrived.progress.disk }, arrived.progress);
    if (isInService && isAhead) {
      throw new Error(
        `the disk at its new address has writes that the old one lacks; empty it, or stop the old address and repeat the change with --abandon ${id}`,
      );
    }
    const peers = new Set(old.peers.map((peer) => peer.id));
    roster.state.sequence = Math.max(roster.state.sequence, arrived.sequence);
    return {
      name: "enrol",
      target: { address, instance: arrived.instance, contact: { isVetted: true, isHalted: false, peers } },
    };
  }

  /** Nothing can be copied from it. The right disk may yet come back there, so the move waits unless it has a better one. */
  async #leaveDamagedDisk(arrived: Greeting): Promise<Phase> {
    const { roster } = this.#context;
    const { shard } = this.move;
    const expected = {
      ring: roster.name,
      shard,
      hashing: await roster.hashing(),
      progress: this.#member.progress,
    };
    const isSound = arrived.barred === undefined && damageIn(arrived, expected) === undefined;
    if (this.#member.stage.name === "damaged" && (isSound || prospectOf(roster, shard).isWhole))
      return this.#commit(this.#member.stage);
    throw new Error(
      `neither address has its records; put its own disk back at one of them, or give up what it has lost with "ringway verify ${roster.name} --repair --abandon ${shard}"`,
    );
  }

  #commit(stage: Stage, copy?: Callee): Phase {
    const { plane, roster, changes } = this.#context;
    const member = this.#member;
    if (!this.#isWanted()) return { name: "moved" };
    if (copy && member.stage.name !== "current") throw new Error("its old disk changed during the copy");
    plane.transaction(() => {
      changes.make(complete(roster.ring, this.move), AUTHOR);
      // Brings the member's address up to date.
      void roster.ring;
      Object.assign(member, { stage, isRetiring: undefined, setback: undefined });
      if (copy)
        Object.assign(member, { instance: copy.instance, progress: copy.progress, contact: copy.contact });
      else if (stage.name === "mending" && !stage.refill) beginMending(roster, member, stage.isAbandoned);
      roster.save();
    });
    return { name: "moved" };
  }

  #isWanted(): boolean {
    const { roster } = this.#context;
    return !roster.state.needsSurvey && pendingAddresses(roster.ring).includes(this.move);
  }
}
