// Sees every request leave its client and reach a shard, and judges what it saw.
import assert from "node:assert/strict";
import murmur from "murmurhash3js-revisited";
import { parseDictionary } from "structured-headers";
import type { Answer } from "../../client/index.ts";

export type Table = Answer<"GET /v1/rings/{ring}/table">;

interface Sent {
  readonly key: string;
  readonly body: string;
  /** The highest version of each ring by which its isolate has been seen to route. */
  readonly versions: Map<string, number>;
  /** The same, when this request began. */
  readonly floors: ReadonlyMap<string, number>;
  readonly shards: string[];
}

/** By another implementation of the hash than the router's. */
export function ownerIn({ seed, slotBits, shards, holders }: Table, key: string) {
  return shards[holders[0]![murmur.x86.hash32(Buffer.from(key), seed as number) >>> (32 - slotBits)]!]!;
}

export class Witness {
  readonly #sent: Sent[] = [];
  readonly #faults: string[] = [];
  readonly #resentInVersions = new Set<number>();
  readonly #storeCalls: { key: string; version: number; shard: string }[] = [];

  /** Returns the request's id. */
  leaves(key: string, body: string, versions: Sent["versions"]) {
    return String(this.#sent.push({ key, body, versions, floors: new Map(versions), shards: [] }) - 1);
  }

  async arrives(shard: string, request: Request) {
    const id = request.headers.get("x-request");
    if (id === null) return;
    const { key, body, versions, floors, shards } = this.#sent[Number(id)]!;
    const route = parseDictionary(request.headers.get("ringway-route")!);
    const [ring, version] = [route.get("ring")![0] as string, route.get("version")![0] as number];
    const fault = (what: string) => this.#faults.push(`${what}: request ${id}, ${ring} version ${version}`);

    if (version < (floors.get(ring) ?? 0)) fault("an isolate went back a version");
    versions.set(ring, Math.max(version, versions.get(ring) ?? 0));
    if (shards.length > 0 && /^(POST|PATCH)$/.test(request.method)) fault("a write was delivered twice");
    // A read that no other shard can take is sent once more after a broken connection.
    const isResentRead = request.method === "GET" && shards.length === 1;
    if (shards.includes(shard) && !isResentRead) fault("a shard was tried twice");
    else if (shards.includes(shard) && ring === "cache") this.#resentInVersions.add(version);
    shards.push(shard);
    if (ring === "store") this.#storeCalls.push({ key, version, shard });
    if ((await request.text()) !== body) fault("a body was changed");
  }

  /** `tables` has every version of the store ring. */
  judge(tables: ReadonlyMap<number, Table>, loneVersions: ReadonlySet<number>) {
    assert.equal(this.#faults[0], undefined, this.#faults[0]);
    for (const version of this.#resentInVersions)
      assert.ok(
        loneVersions.has(version),
        `a shard was tried twice beside others, in cache version ${version}`,
      );
    for (const { key, version, shard } of this.#storeCalls) {
      const owner = ownerIn(tables.get(version)!, key);
      assert.equal(shard, owner, `a store request missed its owner: ${key} in version ${version}`);
    }
  }

  get counts() {
    return {
      requests: this.#sent.length,
      resent: this.#sent.filter(({ shards }) => shards.length > 1).length,
      storeCalls: this.#storeCalls.length,
    };
  }
}
