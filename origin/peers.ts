import { serializeDictionary } from "structured-headers";
import { type Call, callShard, grantFor, type Send, streamFromShard } from "../protocol/call.ts";
import type { Peer } from "../protocol/handoff.ts";
import { shardBase } from "../protocol/names.ts";
import type { ShardOptions } from "./options.ts";
import { conflict, messageOf } from "./refusal.ts";

/** Stands in for `Ringway-Token` between shards. */
export const PEER_HEADER = "ringway-peer";
const TIMEOUT_MS = 20_000;
const LOG_GAP_MS = 10_000;

type Terms = Partial<Pick<Call, "timeoutMs" | "instance">>;

export class PeerFailure extends Error {}

/** The line to the other shards. */
export class Peers {
  readonly streamsUploads: boolean;
  readonly #options: ShardOptions;
  readonly #known: ReadonlyMap<string, Peer>;
  #loggedAt = -Infinity;

  constructor(options: ShardOptions, known: ReadonlyMap<string, Peer>) {
    this.streamsUploads = options.streamsUploads ?? false;
    this.#options = options;
    this.#known = known;
  }

  find(id: string): Peer | undefined {
    return this.#known.get(id);
  }

  require(id: string): Peer {
    const peer = this.find(id);
    if (!peer) throw conflict("unknown_peer", `shard ${this.#options.shard} has no address for ${id}`);
    return peer;
  }

  /** This same shard, at another address. */
  selfAt(url: string): Peer {
    const { shard: id, token } = this.#options;
    return { id, url, grant: grantFor(token, id) };
  }

  credentials(peer: Peer, more: { hops?: number; stale?: boolean } = {}): string {
    return serializeDictionary({ shard: this.#options.shard, grant: peer.grant, ...more });
  }

  send(peer: Peer, path: string, init: RequestInit): Promise<Response> {
    // A cache goes by the URL alone, and would give one key's answer for another's.
    const request = new Request(shardBase(peer.url) + path, { ...init, cache: "no-store" });
    return this.#options.fetch ? this.#options.fetch(request, peer.id) : fetch(request);
  }

  /** The cause may name the peer's address, so it goes to the log and not to the client. */
  logFailure(peer: string, cause: unknown): void {
    if (Math.abs(Date.now() - this.#loggedAt) < LOG_GAP_MS) return;
    this.#loggedAt = Date.now();
    console.warn(
      `ringway: shard ${this.#options.shard} could not get through to ${peer}: ${messageOf(cause)}`,
    );
  }

  call(to: Peer | string, name: string, body: unknown, terms: Terms = {}): Promise<Uint8Array> {
    return this.#make(callShard, to, { name, body, ...terms });
  }

  stream(
    to: string,
    name: string,
    body: unknown,
    terms: Terms = {},
  ): Promise<ReadableStream<Uint8Array> | null> {
    return this.#make(streamFromShard, to, { name, body, ...terms });
  }

  async #make<Answer>(
    make: (send: Send, call: Call) => Promise<Answer>,
    to: Peer | string,
    call: Pick<Call, "name" | "body"> & Terms,
  ): Promise<Answer> {
    const peer = typeof to === "string" ? this.require(to) : to;
    const headers = { [PEER_HEADER]: this.credentials(peer) };
    try {
      return await make((path, init) => this.send(peer, path, init), {
        timeoutMs: TIMEOUT_MS,
        ...call,
        headers,
      });
    } catch (cause) {
      throw new PeerFailure(`${call.name} at ${peer.id} failed: ${messageOf(cause)}`, { cause });
    }
  }
}
