// The calls that the control plane and other shards make, by name.
import { CALL_HEADER, type ControlCalls, type Span } from "../protocol/handoff.ts";
import { audit, deliver } from "./audit.ts";
import type { Participant } from "./participant.ts";
import { conflict, Refusal } from "./refusal.ts";
import { type Place, Scope, type Window } from "./scope.ts";
import type { Server } from "./serve.ts";
import type { Shard } from "./shard.ts";
import type { Standing } from "./standing.ts";
import type { StoredRecord } from "./storage.ts";
import {
  answerComparison,
  answerPull,
  type Comparison,
  encodePage,
  type Pull,
  type Reader,
} from "./summary.ts";

export interface Parts {
  readonly shard: Shard;
  readonly participant: Participant;
  readonly standing: Standing;
  readonly server: Server;
}

type Calls = Record<string, (body: never) => unknown>;

/** `caller` is a peer whose grant has been checked. Without one, the call came with this shard's token. */
export async function answerCall(
  parts: Parts,
  request: Request,
  name: string,
  caller?: string,
): Promise<Response> {
  const response = await perform(
    caller === undefined ? controlCalls(parts) : peerCalls(parts, caller),
    request,
    name,
  );
  response.headers.set(CALL_HEADER, name);
  return response;
}

async function perform(calls: Calls, request: Request, name: string): Promise<Response> {
  if (!Object.hasOwn(calls, name))
    return new Refusal(403, "unknown_call", "this caller has no such call").response();
  try {
    const answer = await calls[name]!((await request.json()) as never);
    if (!(answer instanceof Uint8Array)) return Response.json(answer ?? {});
    return new Response(answer as Uint8Array<ArrayBuffer>, {
      headers: { "content-type": "application/octet-stream" },
    });
  } catch (error) {
    // The reason goes to the operator, in the handoff's status, and never to a client.
    const refusal =
      error instanceof Refusal ? error : new Refusal(500, "failed", String((error as Error).message));
    return refusal.response();
  }
}

function controlCalls({ shard, participant, server }: Parts): {
  [Name in keyof ControlCalls]: (body: ControlCalls[Name][0]) => unknown;
} {
  const { inTurn } = shard;
  return {
    hello: (body) => participant.hello(body),
    enrol: (body) => inTurn(() => participant.enrol(body)),
    meet: (body) => inTurn(() => participant.meet(body)),
    begin: (body) => inTurn(() => participant.begin(body)),
    copy: ({ batch }) => inTurn(() => participant.sessionOf(batch).copy()),
    prepare: (body) => inTurn(() => participant.prepare(body)),
    commit: (body) => inTurn(() => participant.commit(body)),
    abort: (body) => inTurn(() => participant.abort(body)),
    sweep: (body) => inTurn(() => participant.sweep(body)),
    audit: (body) => inTurn(() => audit(shard, participant, body)),
    deliver: ({ strays }) => deliver(shard, server, strays),
  };
}

/** None takes a turn, so two shards that copy from each other cannot wait for one another. */
function peerCalls(parts: Parts, caller: string): Calls {
  const { participant, standing } = parts;
  return {
    standing: () => ({ oustedAt: standing.oustedAt(caller) }),
    compare: async (body: Comparison) => ({
      same: await answerComparison(readerFor(parts, caller, body.spans), body),
    }),
    pull: async (body: Pull) => encodePage(await answerPull(readerFor(parts, caller, body.spans), body)),
    changes: (body: { batch: number; seen: number; final: boolean }) =>
      participant.sessionOf(body.batch).changes(caller, body.seen, body.final),
    agree: (body: { batch: number; seen: number }) =>
      participant.sessionOf(body.batch).agree(caller, body.seen),
  };
}

/** A grant proves who is calling. This decides which keys it is good for. */
function readerFor({ shard, participant }: Parts, caller: string, spans: readonly Span[]): Reader {
  shard.checkInService();
  const { ledger } = shard;
  if (!spans.every((span) => ledger.tenuresIn(span).every((tenure) => tenure?.holders.includes(shard.id)))) {
    throw conflict("not_the_holder", `shard ${shard.id} does not hold all that was asked for`);
  }
  const receiving = participant.session?.readers.get(caller);
  const mayRead = (place: Place): boolean | undefined =>
    receiving?.has(place) || ledger.tenureOf(place)?.holders.includes(caller);
  const scope = new Scope(spans, (key) => ledger.pins.has(key));
  return async function* (window: Window): AsyncGenerator<StoredRecord[]> {
    for await (const page of scope.pages(shard.storage, window)) {
      if (!page.every(mayRead)) throw new Refusal(403, "not_granted", `${caller} may not read these keys`);
      yield page;
    }
  };
}
