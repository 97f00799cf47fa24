// The control plane's line to one ring's shards.
import * as z from "zod/mini";
import { callShard, grantFor, parseMessage } from "../../../protocol/call.ts";
import {
  type AnswerOf,
  type BodyOf,
  CONTROL_CALLS,
  type ControlCall,
  type Directory,
  type Peer,
} from "../../../protocol/handoff.ts";
import { furthest, type Progress, progress } from "../../../protocol/progress.ts";
import type { ShardAddress } from "../../../ring/build/addresses.ts";
import { shardToken } from "../../../ring/digest.ts";
import type { Plane } from "../../core/plane.ts";
import { type Roster, Superseded } from "./roster.ts";
import type { Member } from "./state.ts";

const TIMEOUT_MS = 5_000;
/** These calls read or write many records. */
const BULK_TIMEOUT_MS = 60_000;
const QUICK_CALLS = new Set<ControlCall>(["hello", "meet", "halt", "measure", "begin", "commit", "abort"]);

const withProgress = z.object({ progress: z.optional(progress) });

/** A member, or a new address that is not yet one. */
export type Callee = Pick<Member, "address" | "instance" | "progress" | "contact" | "tables">;

export class Line {
  readonly #plane: Plane;
  readonly #roster: Roster;
  readonly #tokens = new Map<string, string>();

  constructor(plane: Plane, roster: Roster) {
    this.#plane = plane;
    this.#roster = roster;
  }

  /** Reaches only the instance that was last greeted, and notes how far its disk has got. */
  async call<Name extends Exclude<ControlCall, "hello">>(
    callee: Callee,
    name: Name,
    body: BodyOf<Name>,
    timeoutMs?: number,
  ): Promise<AnswerOf<Name>> {
    const { contact, instance, address } = callee;
    try {
      const [answer, reached] = await this.#send(address, name, body, instance, timeoutMs);
      // A halted disk is not the one whose progress counts.
      if (name !== "halt" && callee.address === address) callee.progress = furthest(callee.progress, reached);
      return answer;
    } catch (error) {
      if (contact) contact.isVetted = false;
      throw error;
    }
  }

  async hello(address: ShardAddress, body: BodyOf<"hello">): Promise<AnswerOf<"hello">> {
    return (await this.#send(address, "hello", body))[0];
  }

  /** The addresses of those of `ids` that are known, with `caller`'s grant for each. */
  async peersFor(caller: Callee, ids: Iterable<string>): Promise<Peer[]> {
    const peers: Peer[] = [];
    for (const id of new Set(ids)) {
      const address = this.#roster.state.members.get(id)?.address;
      if (!address || id === caller.address.id) continue;
      caller.contact?.peers.add(id);
      peers.push(await this.peerAt(address, caller.address.id));
    }
    return peers;
  }

  async peerAt({ id, url }: ShardAddress, caller: string): Promise<Peer> {
    const token =
      this.#tokens.get(id) ?? (await shardToken(this.#plane.env.RINGWAY_SECRET ?? "", this.#roster.name, id));
    this.#tokens.set(id, token);
    return { id, url, grant: grantFor(token, caller) };
  }

  /** `more` are shards that it is about to need, beside those that it knows. */
  async directoryFor(callee: Callee, more: readonly string[] = []): Promise<Directory> {
    const roster = this.#roster;
    const { id, url } = callee.address;
    const witnesses = roster.witnessesOf(id);
    const members =
      callee.tables && roster.present.map(({ address }) => address.id).filter((other) => other !== id);
    const head = { ...roster.commonDirectory(), sequence: roster.nextSequence(), url, witnesses, members };
    return {
      ...head,
      peers: await this.peersFor(callee, [
        ...(callee.contact?.peers ?? []),
        ...witnesses,
        ...(members ?? []),
        ...more,
      ]),
    };
  }

  async #send<Name extends ControlCall>(
    address: ShardAddress,
    name: Name,
    body: BodyOf<Name>,
    instance?: string,
    timeoutMs = QUICK_CALLS.has(name) ? TIMEOUT_MS : BULK_TIMEOUT_MS,
  ): Promise<[AnswerOf<Name>, Progress | undefined]> {
    const roster = this.#roster;
    const send = (path: string, init: RequestInit): Promise<Response> =>
      this.#plane.callShard(roster.name, address, path, init);
    if (roster.isSuperseded) throw new Superseded();
    const bytes = await callShard(send, { name, body, instance, timeoutMs }).finally(() => {
      if (roster.isSuperseded) throw new Superseded();
    });
    const answer = parseMessage(CONTROL_CALLS[name][1], bytes) as AnswerOf<Name>;
    return [answer, name === "hello" ? undefined : parseMessage(withProgress, bytes).progress];
  }
}
