// The calls that the control plane and other shards make, by name.
import type * as z from "zod/mini";
import { INSTANCE_HEADER, parseMessage } from "../protocol/call.ts";
import { type AnswerOf, type BodyOf, CONTROL_CALLS, type ControlCall } from "../protocol/handoff.ts";
import { SERVING_WAIT_MS } from "./ownership/successor.ts";
import { report } from "./ownership/witnesses.ts";
import { conflict, messageOf, Refusal } from "./refusal.ts";
import type { Server } from "./serve/server.ts";
import type { Shard } from "./shard.ts";

export type ControlHandlers = {
  readonly [Name in ControlCall]: (body: BodyOf<Name>) => Promise<AnswerOf<Name>> | Promise<void>;
};

/** None takes a turn, so two shards that copy from each other cannot wait for one another. */
export type PeerHandlers = Readonly<Record<string, (caller: string, body: Uint8Array) => Promise<Response>>>;

export interface Parts {
  readonly shard: Shard;
  readonly server: Server;
  readonly control: ControlHandlers;
  readonly peer: PeerHandlers;
}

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
  const perform = async (): Promise<object> => (await parts.control[name](body)) ?? {};
  return OUT_OF_TURN.has(name) ? perform() : parts.shard.inTurn(perform);
}

async function answerPeer(
  { shard, peer }: Parts,
  caller: string,
  name: string,
  bytes: Uint8Array,
): Promise<Response> {
  if (name === "standing") {
    if (!shard.directory || shard.barred === "swapped")
      throw conflict("not_enrolled", `shard ${shard.id} is no witness`);
    return Response.json(await shard.witnesses.testify(caller, readCall(report, bytes)));
  }
  if (name === "serving") {
    await shard.visits.until(() => shard.barred !== "recovering", SERVING_WAIT_MS);
    if (shard.barred === "recovering") throw shard.refusalFor("recovering");
    return Response.json({});
  }
  const answer = Object.hasOwn(peer, name) ? peer[name] : undefined;
  if (!answer) throw unknownCall();
  return answer(caller, bytes);
}

function unknownCall(): Refusal {
  return new Refusal(403, "unknown_call", "this caller has no such call");
}
