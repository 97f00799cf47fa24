// Two kits that hold every key between them, enrolled by hand, with the traffic between them counted.
import { type Handler, MemoryStorage, OriginKit, type StoredRecord } from "../../../origin/index.ts";
import { callShard, grantFor } from "../../../protocol/call.ts";
import {
  type AnswerOf,
  type AuditCursor,
  type BodyOf,
  type ControlCall,
  HASH_MAX,
  type Policy,
} from "../../../protocol/handoff.ts";

const TOKENS = { a: "a".repeat(64), b: "b".repeat(64) };
type Id = keyof typeof TOKENS;

const headerBytes = (headers: Headers) =>
  [...headers].reduce((sum, [name, value]) => sum + name.length + value.length + 4, 0);

/** Each list of records must be in order. `a` is the owner. */
export async function createPair(records: Record<Id, StoredRecord[]>, writes: Policy["writes"]) {
  const traffic = { bytes: 0, calls: 0 };
  const storages = { a: new MemoryStorage(), b: new MemoryStorage() };
  const handle = (id: Id, request: Request, handler: Handler = () => new Response("served")) =>
    kits[id].handle(request, handler);

  async function fetch(request: Request, peer: string) {
    const sent = await request.clone().arrayBuffer();
    const response = await handle(peer as Id, request);
    const received = await response.clone().arrayBuffer();
    traffic.calls++;
    traffic.bytes +=
      request.url.length +
      sent.byteLength +
      received.byteLength +
      headerBytes(request.headers) +
      headerBytes(response.headers);
    return response;
  }

  const instances: Partial<Record<Id, string>> = {};
  async function call<Name extends ControlCall>(
    id: Id,
    name: Name,
    body: BodyOf<Name>,
  ): Promise<AnswerOf<Name>> {
    const send = (path: string, init: RequestInit) =>
      handle(id, new Request(`http://${id}.test${path}`, init));
    const headers = { "ringway-token": TOKENS[id] };
    const answer = await callShard(send, { name, body, headers, instance: instances[id], timeoutMs: 60_000 });
    return JSON.parse(new TextDecoder().decode(answer));
  }

  const kitFor = (id: Id) => new OriginKit({ shard: id, token: TOKENS[id], storage: storages[id], fetch });
  const kits = { a: kitFor("a"), b: kitFor("b") };
  for (const [id, other] of [
    ["a", "b"],
    ["b", "a"],
  ] as const) {
    for (const record of records[id]) storages[id].records.push(record);
    const peers = [{ id: other, url: `http://${other}.test`, grant: grantFor(TOKENS[other], id) }];
    const policy = { writes, reads: "primary", replicas: 2 } as const;
    instances[id] = (await call(id, "hello", { claims: true })).instance;
    await call(id, "enrol", {
      directory: { sequence: 1, url: `http://${id}.test`, policy, peers, witnesses: [], ousted: [] },
      ring: "r",
      hashing: "any",
      version: 1,
      groups: [{ holders: ["a", "b"], ranges: [0, HASH_MAX] }],
      pins: [],
      recovering: false,
    });
  }

  /** `gather` has `a` take from `b`, and `spread` the reverse. Returns the number of faults. */
  async function audit(stage: "gather" | "spread", repair: boolean) {
    let found = 0;
    for (let cursor: AuditCursor | undefined = {}; cursor; ) {
      const step: AnswerOf<"audit"> = await call(stage === "gather" ? "a" : "b", "audit", {
        stage,
        repair,
        cursor,
      });
      if (step.unreachable) throw new Error(`${step.unreachable} did not answer`);
      found += step.found;
      cursor = step.next;
    }
    return found;
  }

  return { storages, traffic, audit, call, handle, instances, tokens: TOKENS };
}
