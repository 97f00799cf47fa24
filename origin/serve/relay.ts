// A router that does not know of a change in the number of holders, or of one dropped without its vote,
// could count a quorum that is none. So a holder that it reaches gathers the true quorum itself.
import type { Policy } from "../../protocol/handoff.ts";
import { MOVED_HEADER, STAMP_HEADER } from "../../protocol/names.ts";
import {
  drop,
  isRead,
  isSettled,
  majorityOf,
  QUORUM_HEADER,
  Quorum,
  SETTLE_TRIES,
  stampOf,
  type Vote,
  whyNoFanOut,
} from "../../protocol/quorum.ts";
import type { Stamps } from "../../protocol/stamp.ts";
import { Refusal, unavailable } from "../refusal.ts";
import { readBody } from "./body.ts";
import { movedTo } from "./route.ts";

export interface Holders {
  readonly self: string;
  readonly ids: readonly string[];
  readonly policy: Policy | undefined;
  send(request: Request, holder: string): Promise<Response>;
}

export function relay(request: Request, holders: Holders, stamps: Stamps): Promise<Response> {
  return isRead(request.method) ? relayRead(request, holders) : relayWrite(request, holders, stamps);
}

/** Sends to each of `ids` at once, and returns when `quorum` is met or all have answered. */
export async function gather(
  holders: Holders,
  ids: readonly string[],
  request: () => Request,
  quorum: Quorum,
): Promise<Quorum> {
  const pending = new Set<Promise<void>>();
  for (const id of ids) {
    const call = ask(holders, request(), id).then((vote) => {
      pending.delete(call);
      quorum.add(vote);
    });
    pending.add(call);
  }
  while (quorum.missing > 0 && pending.size > 0) await Promise.race(pending);
  return quorum;
}

/** A copy of the request, with no body. */
export function bodiless({ url, headers }: Request, method: string, added: Record<string, string>): Request {
  const copy = new Headers(headers);
  for (const name of ["content-length", "content-type", "content-encoding", "content-range", QUORUM_HEADER])
    copy.delete(name);
  for (const [name, value] of Object.entries(added)) copy.set(name, value);
  return new Request(url, { method, headers: copy });
}

/** What a writer needs of a read: the stamp that it must be above. */
export function stampOnly(response: Response, floor = ""): Response {
  drop({ response });
  const stamp = stampOf({ response });
  const status = response.status < 400 ? 204 : response.status;
  const highest = status < 400 || status === 404 || status === 410 ? [stamp, floor].sort()[1] : stamp;
  return new Response(null, { status, headers: highest ? { [STAMP_HEADER]: highest } : {} });
}

async function relayRead(request: Request, holders: Holders): Promise<Response> {
  const { method } = request;
  const wantsStamp = request.headers.get(QUORUM_HEADER) === "stamp";
  for (let tries = 0; tries < SETTLE_TRIES; tries++) {
    const quorum = await read(holders, () =>
      bodiless(request, method, wantsStamp ? { [QUORUM_HEADER]: "stamp" } : {}),
    );
    const { winner } = quorum;
    if (!winner || wantsStamp || quorum.isAgreed) return answerOf(quorum);
    quorum.closeWith(undefined);
    const settled = await ask(
      holders,
      bodiless(request, method, { [QUORUM_HEADER]: "settle" }),
      winner.shard,
    );
    if (isSettled(settled, winner)) return settled.response;
    drop(settled);
  }
  throw noQuorum();
}

async function relayWrite(request: Request, holders: Holders, stamps: Stamps): Promise<Response> {
  const { url, method } = request;
  const { ids, policy } = holders;
  const code = whyNoFanOut(request, policy?.wholeWrites);
  if (code)
    throw new Refusal(400, code, "this write goes to several holders, so it must carry the whole value");
  const body = await readBody(request);
  const headers = new Headers(request.headers);
  if (!headers.has(STAMP_HEADER)) {
    const held = await read(holders, () => bodiless(request, "GET", { [QUORUM_HEADER]: "stamp" }));
    if (!held.winner) return answerOf(held);
    headers.set(STAMP_HEADER, stamps.next(stampOf(held.closeWith(held.winner))));
  }
  const quorum = new Quorum(method, policy?.writes === "all" ? ids.length : majorityOf(ids.length));
  return answerOf(await gather(holders, ids, () => new Request(url, { method, headers, body }), quorum));
}

function read(holders: Holders, request: () => Request): Promise<Quorum> {
  return gather(holders, holders.ids, request, new Quorum("GET", majorityOf(holders.ids.length)));
}

async function ask(holders: Holders, request: Request, id: string): Promise<Vote> {
  // The shard's own code may throw, which is one holder's failure like any other.
  const response = await holders.send(request, id).catch((error: unknown) => {
    return (
      error instanceof Refusal ? error : new Refusal(500, "failed", "the shard failed", { cause: error })
    ).response();
  });
  const moved = response.headers.get(MOVED_HEADER);
  const shard = moved === null ? id : movedTo(moved);
  return { response, shard: shard ?? id, isQuorum: shard === undefined && response.status !== 421 };
}

function answerOf(quorum: Quorum): Response {
  const vote = quorum.closeWith(quorum.winner ?? quorum.finalRefusal);
  if (!vote) throw noQuorum();
  return vote.response;
}

export function noQuorum(): Refusal {
  return unavailable("no_quorum", "too few holders answered; a write may have been applied in part");
}
