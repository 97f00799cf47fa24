// A request for every shard, such as a purge.
import { RESUME_HEADER } from "../protocol/names.ts";
import { sameDigest, sha256Hex } from "../ring/digest.ts";
import { attempt, discard } from "./attempt.ts";
import type { Payload } from "./body/pipe.ts";
import { type Failure, mishap, refusal } from "./errors.ts";
import type { Exchange } from "./exchange.ts";

/** Workers queue any further connection, and its timeout would run while it waited. */
const CONNECTIONS_MAX = 6;

interface Result {
  readonly shard: string;
  readonly status?: number;
  readonly error?: string;
}

export function isBroadcast({ ring, method, address }: Exchange): boolean {
  return Boolean(ring.rules.broadcast?.methods.includes(method) || ring.isBroadcastRoute(address));
}

export async function broadcast(exchange: Exchange): Promise<Response | Failure> {
  const { ring, headers, upload } = exchange;
  const token = /^bearer +(\S+)$/i.exec(headers.get("authorization") ?? "")?.[1];
  if (!token || !sameDigest(await sha256Hex(token), ring.rules.broadcast!.tokenSha256.toLowerCase())) {
    return refusal("broadcast_denied");
  }
  const body = await exchange.bodyUpTo(ring.rules.retry.bodyBytes);
  if (upload && !body) return refusal(upload.problem ?? "broadcast_too_large");

  // The token is the router's business, and an answer from a cache would prove nothing.
  exchange.forwarded.delete("authorization");
  exchange.mayUseCaches = false;
  const resumed = headers.get(RESUME_HEADER);
  const results = await sendToAll(exchange, (resumed && ring.indexOf(resumed)) || 0, body);
  const missed = results.filter(({ status = 0 }) => status < 200 || status > 299).map(({ shard }) => shard);
  if (missed.length === 0) return Response.json({ missed, results });
  const resume = results.find(({ error }) => error === "call_limit")?.shard;
  return { ...mishap("broadcast_incomplete"), members: { missed, results, resume } };
}

/** No Worker can ask what its limit on calls is, so this goes on until the runtime refuses one, and no further. */
async function sendToAll(exchange: Exchange, start: number, body: Payload["body"]): Promise<Result[]> {
  const { ring } = exchange;
  const results: Result[] = [];
  let next = start;
  let isAtLimit = false;
  const connections = Array.from({ length: CONNECTIONS_MAX }, async () => {
    for (let index = next++; index < ring.view.flags.length; index = next++) {
      const result = isAtLimit
        ? { shard: ring.target(index).shard.id, error: "call_limit" }
        : await sendTo(exchange, index, body);
      isAtLimit ||= result.error === "call_limit";
      results[index - start] = result;
    }
  });
  await Promise.all(connections);
  return results;
}

async function sendTo(exchange: Exchange, index: number, body: Payload["body"]): Promise<Result> {
  const target = exchange.ring.target(index);
  const shard = target.shard.id;
  // It may come back with the very copy that this request was meant to remove, so it counts as missed.
  if (exchange.ring.isDown(index)) return { shard, error: "down" };
  const outcome = await attempt(exchange, target, { body, aborter: new AbortController() });
  discard(outcome.response);
  return outcome.response ? { shard, status: outcome.response.status } : { shard, error: outcome.code };
}
