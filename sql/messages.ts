// The calls between shards that keep tables. docs/protocol.md explains each.
import * as z from "zod/mini";
import { readCall } from "../origin/calls.ts";
import type { Peers } from "../origin/peers.ts";
import { parseMessage } from "../protocol/call.ts";
import { list } from "../protocol/handoff.ts";
import { shape } from "./shape.ts";

const { optional } = z;
const [text, number, flag] = [z.string(), z.number(), z.boolean()];
const place = z.object({ hash: z.uint32(), key: text });
const ofMove = z.object({ move: text });
const page = z.object({ keys: list(place), place: number, moment: text });
const detour = z.extend(place, { to: text });

/** Each call's body, and its answer. */
const CALLS = {
  keys: [
    z.extend(ofMove, { after: number, earlier: optional(z.object({ place: number, awaited: list(text) })) }),
    z.extend(page, { awaited: list(text), shape: optional(shape) }),
  ],
  freeze: [
    z.extend(ofMove, { after: number, holdMs: number }),
    z.union([z.object({ waitsFor: text }), z.extend(page, { detours: list(detour) })]),
  ],
  guests: [z.object({ guests: list(place) }), z.object({ noted: list(text), taken: list(text) })],
  hosted: [z.object({}), z.object({ guests: list(place) })],
  offer: [
    z.object({ keys: list(text) }),
    z.object({ move: optional(text), guests: list(place), unknown: list(text) }),
  ],
  decide: [ofMove, z.object({ isCommitted: flag })],
  release: [ofMove, z.object({})],
  taking: [ofMove, z.object({ isTaking: flag })],
} as const;

/** These are answered with frames. */
export const STREAMS = {
  rows: z.extend(ofMove, { keys: list(text) }),
  changes: z.extend(ofMove, { place: number, moment: text }),
} as const;

type Name = keyof typeof CALLS;
export type Body<Call extends Name> = z.infer<(typeof CALLS)[Call][0]>;
export type Answer<Call extends Name> = z.infer<(typeof CALLS)[Call][1]>;
export type StreamBody<Call extends keyof typeof STREAMS> = z.infer<(typeof STREAMS)[Call]>;

export async function ask<Call extends Name>(
  peers: Peers,
  to: string,
  name: Call,
  body: Body<Call>,
  timeoutMs?: number,
): Promise<Answer<Call>> {
  const bytes = await peers.call(to, name, body, timeoutMs === undefined ? {} : { timeoutMs });
  return parseMessage(CALLS[name][1], bytes) as Answer<Call>;
}

export function answering<Call extends Name>(
  name: Call,
  answer: (caller: string, body: Body<Call>) => Promise<Answer<Call>>,
): (caller: string, bytes: Uint8Array) => Promise<Response> {
  return async (caller, bytes) =>
    Response.json(await answer(caller, readCall(CALLS[name][0], bytes) as Body<Call>));
}
