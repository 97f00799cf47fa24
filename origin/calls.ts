// The calls that the control plane and other shards make, by name.
import type * as z from "zod/mini";
import { INSTANCE_HEADER, parseMessage } from "../protocol/call.ts";
import { type AnswerOf, type BodyOf, CONTROL_CALLS, type ControlCall } from "../protocol/handoff.ts";
import { enrol, greet, meet, retire } from "./ownership/enrolment.ts";
import { report } from "./ownership/witnesses.ts";
import { conflict, messageOf, Refusal } from "./refusal.ts";
import type { Server } from "./serve/server.ts";
import type { Shard } from "./shard.ts";
import { measure } from "./transfer/measure.ts";
import type { Participant } from "./transfer/participant.ts";
import { readerFor } from "./transfer/reader.ts";
import { refill } from "./transfer/refill.ts";
import { agreement, changesQuery } from "./transfer/source.ts";
import { answerComparison, answerPull, comparison, encodePage, pull } from "./transfer/summary.ts";
import { sweep } from "./transfer/sweep.ts";
import { audit, deliver, discard } from "./verify/audit.ts";
import { expire } from "./verify/expire.ts";

export interface Parts {
  readonly shard: Shard;
  readonly participant: Participant;
  readonly server: Server;
}

type Reply<Name extends ControlCall> = Promise<AnswerOf<Name>> | Promise<void>;

type ControlHandlers = {
  readonly [Name in ControlCall]: (parts: Parts, body: BodyOf<Name>) => Reply<Name>;
};

const CONTROL: ControlHandlers = {
  hello: ({ shard }, body) => greet(shard, body),
  enrol: async ({ shard, participant }, body) => {
    await enrol(shard, body);
    participant.endSession();
  },
  meet: ({ shard }, body) => meet(shard, body),
  halt: async ({ shard }) => shard.witnesses.bar("outdated"),
  retire: ({ shard }, body) => retire(shard, body),
  refill: ({ shard }, body) => refill(shard, body),
  measure: ({ shard }, body) => measure(shard, body),
  begin: ({ participant }, body) => participant.begin(body),
  copy: ({ participant }, { batch }) => participant.sessionOf(batch).receiver.copy(),
  prepare: ({ participant }, body) => participant.prepare(body),
  commit: ({ participant }, body) => participant.commit(body),
  abort: ({ participant }, body) => participant.abort(body),
  sweep: ({ shard, participant }, body) => sweep(shard, participant, body),
  audit: ({ shard, participant }, body) => audit(shard, participant, body),
  deliver: ({ shard, server }, { strays }) => deliver(shard, server, strays),
  discard: ({ shard, participant }, body) => discard(shard, participant, body),
  expire: ({ shard }, body) => expire(shard, body),
};

/** These change no ownership, and must not wait for a long copy. */
const OUT_OF_TURN = new Set<ControlCall>(["hello", "halt", "measure", "deliver"]);

/** `caller` is a peer whose grant has been checked. Without one, the call came with this shard's token. */
export async function answerCall(
  parts: Parts,
  { headers }: Request,
  name: string,
  body: Uint8Array,
  caller?: string,
): Promise<Response> {
  const { claim } = parts.shard.state;
  if (name !== "hello") {
    await claim.check();
    // The control plane vets each new instance's disk before it trusts it with anything.
    if ((headers.get(INSTANCE_HEADER) ?? (caller && claim.instance)) !== claim.instance)
      throw conflict("restarted", `shard ${parts.shard.id} has restarted`);
  }
  if (caller !== undefined) return answerPeer(parts, caller, name, body);
  if (!isControlCall(name)) throw unknownCall();
  const answer = await answerControl(parts, name, body);
  return Response.json({ ...answer, progress: parts.shard.state.progress });
}

export function readCall<Schema extends z.ZodMiniType>(schema: Schema, body: Uint8Array): z.infer<Schema> {
  try {
    return parseMessage(schema, body);
  } catch (cause) {
    throw new Refusal(400, "malformed_call", messageOf(cause), { cause });
  }
}

function isControlCall(name: string): name is ControlCall {
  return Object.hasOwn(CONTROL_CALLS, name);
}

async function answerControl<Name extends ControlCall>(
  parts: Parts,
  name: Name,
  bytes: Uint8Array,
): Promise<object> {
  const body = readCall(CONTROL_CALLS[name][0], bytes) as BodyOf<Name>;
  const perform = async (): Promise<object> => (await CONTROL[name](parts, body)) ?? {};
  return OUT_OF_TURN.has(name) ? perform() : parts.shard.inTurn(perform);
}

/** None takes a turn, so two shards that copy from each other cannot wait for one another. */
async function answerPeer(
  { shard, participant }: Parts,
  caller: string,
  name: string,
  bytes: Uint8Array,
): Promise<Response> {
  switch (name) {
    case "standing": {
      if (!shard.directory || shard.barred === "swapped")
        throw conflict("not_enrolled", `shard ${shard.id} is no witness`);
      return Response.json(await shard.witnesses.testify(caller, readCall(report, bytes)));
    }
    case "compare": {
      const body = readCall(comparison, bytes);
      return Response.json({
        same: await answerComparison(await readerFor(shard, participant, caller, body), body),
      });
    }
    case "pull": {
      const body = readCall(pull, bytes);
      const page = await answerPull(await readerFor(shard, participant, caller, body), body);
      return new Response(encodePage(page), { headers: { "content-type": "application/octet-stream" } });
    }
    case "changes": {
      const body = readCall(changesQuery, bytes);
      return Response.json(await participant.sessionOf(body.batch).source.changes(caller, body));
    }
    case "agree": {
      const { batch, seen } = readCall(agreement, bytes);
      participant.sessionOf(batch).source.agree(caller, seen);
      return Response.json({});
    }
    default:
      throw unknownCall();
  }
}

function unknownCall(): Refusal {
  return new Refusal(403, "unknown_call", "this caller has no such call");
}
