// Changes the rings at random, and knows what they must hold.
import assert from "node:assert/strict";
import type { Sim } from "../support/sim/index.ts";
import type { Table } from "./witness.ts";

export const RINGS = ["cache", "store"] as const;
export const SHARD_IDS = [..."abcdefgh"];
type RingName = (typeof RINGS)[number];

interface Member {
  readonly url: string;
  readonly weight: number;
  readonly down?: boolean;
}

export class Operator {
  /** What the control plane has acknowledged. */
  readonly members = { cache: new Map<string, Member>(), store: new Map<string, Member>() };
  readonly tables = { cache: new Map<number, Table>(), store: new Map<number, Table>() };
  /** The versions of the cache in which all shards but one are down. */
  readonly loneVersions = new Set<number>();
  #calls = 0;

  constructor(private readonly sim: Sim) {}

  /** Repeats the call under one idempotency key for as long as its outcome is unknown. */
  call(method: string, path: string, body?: unknown) {
    const headers = { "idempotency-key": String(this.#calls++) };
    return this.sim.clock.until(`${method} ${path} is answered`, async () => {
      const answer = await this.sim.admin(method, path, body, headers);
      if (answer.status === 503) return undefined;
      assert.ok(answer.status < 300, `${method} ${path}: ${JSON.stringify(answer.body)}`);
      return answer;
    }) as ReturnType<Sim["admin"]>;
  }

  async create(ring: RingName, mode: RingName) {
    const { dice } = this.sim;
    const shards = SHARD_IDS.slice(0, dice.between(3, 6)).map((id) => ({ id, ...member(id, 1) }));
    for (const { id, ...rest } of shards) this.members[ring].set(id, rest);
    await this.#write(ring, "PUT", "", {
      mode,
      routes: [`*/${ring}/*`],
      key: ["{segment:2}"],
      replicas: dice.between(1, 2),
      shardsReplicate: mode === "store",
      timeoutMs: 2_000,
      health: dice.chance(0.3) ? { intervalMs: 15_000 } : undefined,
      shards,
    });
  }

  async changeSomething() {
    const { dice, clock } = this.sim;
    const [ring, id] = [dice.pick(RINGS), dice.pick(SHARD_IDS)];
    const members = this.members[ring];
    const old = members.get(id);
    const kind = old ? dice.pick(["weight", "mark", members.size > 3 ? "remove" : "weight"]) : "add";
    const next =
      kind === "remove"
        ? undefined
        : kind === "mark"
          ? { ...old!, down: !old!.down }
          : member(id, dice.between(1, 3));

    const { status } = await this.#write(ring, next ? "PUT" : "DELETE", `/shards/${id}?force=true`, next);
    if (status === 202) {
      await clock.sleep(dice.between(0, 5_000));
      if (dice.chance(0.25)) return void (await this.#write(ring, "POST", "/abort"));
      await this.#write(ring, "POST", "/commit?fenced=true");
    }
    if (next) members.set(id, next);
    else members.delete(id);
    this.#noteIfLone();
  }

  async clearDownMarks() {
    for (const ring of RINGS) {
      for (const [id, { down, ...up }] of this.members[ring]) {
        if (!down) continue;
        await this.#write(ring, "PUT", `/shards/${id}`, up);
        this.members[ring].set(id, up);
        this.#noteIfLone();
      }
    }
  }

  async checkNothingIsLost() {
    const line = (id: string, { weight, down }: Member) => `${id} ${weight}${down ? " down" : ""}`;
    for (const ring of RINGS) {
      const { spec } = (await this.call("GET", `/v1/rings/${ring}`)).body;
      assert.deepEqual(
        spec.shards.map((shard: Member & { id: string }) => line(shard.id, shard)),
        [...this.members[ring]].map((entry) => line(...entry)).sort(),
        "an acknowledged change was lost",
      );
    }
  }

  #noteIfLone() {
    if ([...this.members.cache.values()].filter(({ down }) => !down).length === 1)
      this.loneVersions.add(Math.max(...this.tables.cache.keys()));
  }

  async #write(ring: RingName, method: string, path: string, body?: unknown) {
    const tables = this.tables[ring];
    const answer = await this.call(method, `/v1/rings/${ring}${path}`, body);
    const table: Table = (await this.call("GET", `/v1/rings/${ring}/table`)).body;
    assert.equal(table.version, answer.body.version, "an acknowledged change was lost");
    assert.ok(table.version <= tables.size + 1, "a repeated call was carried out twice");
    tables.set(table.version, table);
    return answer;
  }
}

function member(id: string, weight: number): Member {
  return { url: `http://${id}.test`, weight };
}
