// A request for every shard, such as a purge.
import { sameDigest, sha256Hex } from "../ring/digest.ts";
import { attempt, discard } from "./attempt.ts";
import type { Payload } from "./body/pipe.ts";
import { refuse } from "./errors.ts";
import type { Exchange } from "./exchange.ts";

/** Workers queue any further connection, and its timeout would run while it waited. */
const CONNECTIONS_MAX = 6;

interface Result {
  readonly shard: string;
  readonly status?: number;
  readonly error?: string;
}

export function isBroadcast({ ring, method, address }: Exchange): boolean {
  return Boolean(ring.rules.broadcast?.methods.includes(method) || ring.broadcastRoutes?.match(address));
}

export async function broadcast(exchange: Exchange): Promise<Response> {
  const { ring, headers, upload } = exchange;
  const token = /^bearer +(\S+)$/i.exec(headers.get("authorization") ?? "")?.[1];
  if (!token || !sameDigest(await sha256Hex(token), ring.rules.broadcast!.tokenSha256.toLowerCase())) {
    return refuse("broadcast_denied");
  }
  const body = await exchange.bodyUpTo(ring.rules.retry.bodyBytes);
  if (upload && !body) return refuse(upload.problem ?? "broadcast_too_large");

  // The token is the router's business, and an answer from a cache would prove nothing.
  exchange.forwarded.delete("authorization");
  exchange.mayUseEdgeCache = false;
  const results: Result[] = [];
  const indexes = ring.view.flags.keys();
  const connections = Array.from({ length: CONNECTIONS_MAX }, async () => {
    for (const index of indexes) results[index] = await sendTo(exchange, index, body);
  });
  await Promise.all(connections);
  const missed = results.filter(({ status = 0 }) => status < 200 || status > 299).map(({ shard }) => shard);
  return missed.length > 0
    ? refuse("broadcast_incomplete", { missed, results })
    : Response.json({ missed, results });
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
