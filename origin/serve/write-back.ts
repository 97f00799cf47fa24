// A read that has seen a write at only some holders must not answer until a majority has it,
// or a later read could go back in time (Attiya, Bar-Noy and Dolev, 1995).
import * as z from "zod/mini";
import { drop, majorityOf, Quorum } from "../../protocol/quorum.ts";
import { PeerFailure } from "../peers.ts";
import type { RecordShard } from "../record-shard.ts";
import { Scope, spanOf } from "../scope.ts";
import { reconcile } from "../transfer/reconcile.ts";
import type { Visit } from "../visits.ts";
import { bodiless, gather, type Holders, noQuorum } from "./relay.ts";
import { malformed } from "./route.ts";

/** Marks a request from a holder that the kit answers itself, by copying the key's newer records from it. */
export const TAKE_HEADER = "ringway-take";
/** More would not fit a header, and the whole key is compared instead. */
const IDS_LENGTH_MAX = 2_000;

const order = z.object({ from: z.string(), ids: z.array(z.string()) });

/** Gives `response` once a majority has the records that it was read from. */
export async function writeBack(
  request: Request,
  response: Response,
  holders: Holders,
  idsRead: ReadonlySet<string>,
): Promise<Response> {
  const { self, ids } = holders;
  const encode = (ids: string[]): string => encodeURIComponent(JSON.stringify({ from: self, ids }));
  const named = encode([...idsRead]);
  const header = { [TAKE_HEADER]: named.length > IDS_LENGTH_MAX ? encode([]) : named };
  const quorum = new Quorum("GET", majorityOf(ids.length));
  quorum.add({ shard: self, response: new Response(null, { status: 204 }) });
  const others = ids.filter((id) => id !== self);
  // A GET, since an older kit would take anything else for a write of the empty value.
  await gather(holders, others, () => bodiless(request, "GET", header), quorum);
  if (quorum.closeWith(quorum.missing === 0)) return response;
  drop({ response });
  throw noQuorum();
}

export async function take(
  { storage, peers }: RecordShard,
  visit: Visit,
  headers: Headers,
): Promise<Response> {
  const { from, ids } = parseOrder(headers.get(TAKE_HEADER) ?? "");
  await reconcile({
    storage,
    scope: new Scope(ids.length > 0 ? ids.map((id) => spanOf(visit, id)) : [spanOf(visit)]),
    mode: "merge",
    ask: (name, body) => peers.call(from, name, body),
    found: (_, { id }) => visit.changed.add(id),
  }).catch((cause: unknown) => {
    if (!(cause instanceof PeerFailure)) throw cause;
    peers.logFailure(from, cause);
    throw noQuorum();
  });
  return new Response(null, { status: 204 });
}

function parseOrder(header: string): z.infer<typeof order> {
  try {
    return order.parse(JSON.parse(decodeURIComponent(header)));
  } catch {
    throw malformed("Ringway-Take");
  }
}
