// What the control plane tells one shard outside of batches. Each chore is one call.
import { Refused } from "../../../protocol/call.ts";
import { isCallLimit } from "../../../protocol/gateway.ts";
import type { Position } from "../../../protocol/handoff.ts";
import { messageOf } from "../../core/problem.ts";
import type { Context } from "./context.ts";
import { holdingsOf } from "./holdings.ts";
import type { Callee } from "./line.ts";
import { Superseded } from "./roster.ts";
import { acknowledge, type Decision, failedAgain, type Member } from "./state.ts";
import { takeIdBlock, whyUnfit } from "./tables.ts";

const RETRY_MS_MAX = 10_000;

/** Where each sweep has got to. After a restart it begins again. */
const sweptTo = new WeakMap<Member, Position>();

/** Does a chore, and notes whether it failed. */
export async function attempt(
  { roster }: Context,
  member: Member,
  chore: () => Promise<void>,
): Promise<void> {
  try {
    await chore();
    member.failure = undefined;
  } catch (error) {
    if (error instanceof Superseded || isCallLimit(error)) throw error;
    // A restart is no fault, and the greeting that follows it need not wait.
    if (error instanceof Refused && error.code === "restarted" && !member.failure) {
      member.failure = { count: 0, retryAt: 0, error: error.message };
    } else member.failure = failedAgain(member.failure, messageOf(error), roster.now(), RETRY_MS_MAX);
  }
}

export async function announce({ roster, line }: Context, member: Member, decision: Decision): Promise<void> {
  const { batch, commit } = decision;
  await (commit ? line.call(member, "commit", { batch, ...commit }) : line.call(member, "abort", { batch }));
  acknowledge(roster.state, member.address.id, decision);
}

/** Tells a disk all that the table gives its shard. */
export async function sendOwnership(
  { roster, line }: Context,
  callee: Callee,
  { recovering }: { readonly recovering: boolean },
): Promise<void> {
  const hashing = await roster.hashing();
  const { layout, version } = roster.ring;
  const { address, tables, contact } = callee;
  const unfit = whyUnfit(roster, address.id, tables, layout.spec);
  if (unfit) {
    // Only a greeting can show that it has been put right.
    if (contact) contact.isVetted = false;
    throw new Error(`it ${unfit}`);
  }
  const { groups, pins } = holdingsOf(layout, address.id);
  const concerned = [...groups.flatMap(({ holders }) => holders), ...pins.map(({ holder }) => holder)];
  const directory = await line.directoryFor(callee, concerned);
  await line.call(callee, "enrol", {
    directory,
    ring: roster.name,
    hashing,
    hash: tables && { name: layout.spec.hash, seed: layout.spec.seed },
    version,
    groups,
    pins,
    recovering,
  });
  takeIdBlock(roster, address.id, tables);
}

/** Puts a shard into service. */
export async function enrol(context: Context, member: Member): Promise<void> {
  const { roster } = context;
  const { address, stage } = member;
  const told = roster.directories()(address.id);
  await sendOwnership(context, member, { recovering: false });
  if (member.stage !== stage || member.address !== address) return;
  member.stage = { name: "current" };
  member.told = told;
  member.oustedAt = member.isRetiring = undefined;
  acknowledge(roster.state, address.id);
}

export async function meet({ roster, line }: Context, member: Member): Promise<void> {
  const told = roster.directories()(member.address.id);
  await line.call(member, "meet", await line.directoryFor(member));
  member.told = told;
}

export async function halt({ line }: Context, member: Member): Promise<void> {
  const { contact } = member;
  await line.call(member, "halt", {});
  if (contact) contact.isHalted = true;
}

export async function sweep({ roster, line }: Context, member: Member): Promise<void> {
  const after = sweptTo.get(member);
  sweptTo.delete(member);
  const { next } = await line.call(member, "sweep", { batch: roster.state.sequence, after });
  if (next) sweptTo.set(member, next);
  else member.leftovers = undefined;
}

/** A batch may leave records behind the point that a sweep has reached. */
export function restartSweep(member: Member): void {
  sweptTo.delete(member);
}
