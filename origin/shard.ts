import pLimit from "p-limit";
import { serializeDictionary } from "structured-headers";
import { callShard, type Peer } from "../protocol/handoff.ts";
import { shardBase } from "../protocol/names.ts";
import { Gate } from "./gate.ts";
import { Ledger } from "./ledger.ts";
import { conflict } from "./refusal.ts";
import type { Place } from "./scope.ts";
import type { Storage } from "./storage.ts";

/** Stands in for `Ringway-Token` between shards. */
export const PEER_HEADER = "ringway-peer";
const PEER_TIMEOUT_MS = 10_000;

export interface KitOptions {
  /** This shard's id in the ring. */
  readonly shard: string;
  /** Its `Ringway-Token`. */
  readonly token: string;
  readonly storage: Storage;
  /** Keys have left this shard: close the WebSockets, and end the streams, for which `hasMoved` is true. */
  onMoved?(hasMoved: (place: Place) => boolean): void;
  /** How to reach a peer, if not by `fetch` at its URL. */
  fetch?(request: Request, peer: string): Promise<Response>;
}

/** What the parts of the kit share. */
export class Shard {
  readonly id: string;
  readonly storage: Storage;
  readonly ledger: Ledger;
  readonly gate = new Gate();
  private readonly options: KitOptions;
  /** Whatever changes the ledger, or copies records, goes through here, one at a time. */
  readonly inTurn = pLimit(1);

  constructor(options: KitOptions) {
    this.id = options.shard;
    this.storage = options.storage;
    this.ledger = new Ledger(options.storage);
    this.options = options;
  }

  holds(place: Place): boolean {
    return this.ledger.tenureOf(place)?.holders.includes(this.id) ?? false;
  }

  /** Where the shards agree through the owner, only it may do the work. */
  serves(place: Place, isRead: boolean): boolean {
    const { writes, reads } = this.ledger.profile.directory!.policy;
    if (writes !== "primary" || (isRead && reads !== "primary")) return this.holds(place);
    return this.ledger.tenureOf(place)?.holders[0] === this.id;
  }

  ownershipChanged(): void {
    this.gate.wake();
    const { barred } = this.ledger.profile;
    this.options.onMoved?.((place) => barred !== undefined || !this.serves(place, false));
  }

  /** For calls that trust this shard's ownership, and its records. */
  checkInService(): void {
    const { enrolled, directory, barred } = this.ledger.profile;
    if (!enrolled || directory?.releasedAt !== undefined) {
      throw conflict(
        "not_enrolled",
        `shard ${this.id} has no ownership; if it lost its disk, run verify --repair`,
      );
    }
    if (barred) throw conflict(barred, `shard ${this.id} is ${barred}`);
  }

  peer(id: string): Peer {
    const peer = this.ledger.peers.get(id);
    if (!peer) throw conflict("unknown_peer", `shard ${this.id} has no address for ${id}`);
    return peer;
  }

  credentials(peer: Peer, more: { hops?: number; stale?: boolean } = {}): string {
    return serializeDictionary({ shard: this.id, grant: peer.grant, ...more });
  }

  send(request: Request, peer: string): Promise<Response> {
    return this.options.fetch ? this.options.fetch(request, peer) : fetch(request);
  }

  async call(id: string, name: string, body: unknown, timeoutMs = PEER_TIMEOUT_MS): Promise<Uint8Array> {
    const peer = this.peer(id);
    const headers = { [PEER_HEADER]: this.credentials(peer) };
    try {
      const send = (path: string, init: RequestInit): Promise<Response> =>
        this.send(new Request(shardBase(peer.url) + path, init), id);
      return await callShard(send, { name, body, headers, timeoutMs });
    } catch (error) {
      throw new PeerFailure(`${name} at ${id} failed: ${(error as Error).message}`);
    }
  }
}

export class PeerFailure extends Error {}
