import { CALL_HEADER, grantFor } from "../protocol/call.ts";
import { ROUTE_HEADER, TOKEN_HEADER } from "../protocol/names.ts";
import { sameDigest } from "../ring/digest.ts";
import { answerCall, type Parts } from "./calls.ts";
import type { ShardOptions } from "./options.ts";
import { PEER_HEADER } from "./peers.ts";
import { messageOf, Refusal } from "./refusal.ts";
import type { Handler } from "./serve/access.ts";
import { misdirected } from "./serve/forward.ts";
import { type Caller, parseCaller, parseRoute } from "./serve/route.ts";

/** A shard's front: it checks who is calling, and tells the protocol's calls from requests. */
export abstract class Kit {
  readonly #options: ShardOptions;

  constructor(options: ShardOptions) {
    if (!/^[0-9a-f]{64}$/.test(options.token)) {
      throw new TypeError("token must be the shard's Ringway-Token: 64 lower-case hex digits");
    }
    this.#options = options;
  }

  /** Answers the kit's own calls, forwards keys that have moved, and gives the rest to `handler`. */
  async handle(request: Request, handler: Handler): Promise<Response> {
    const call = request.headers.get(CALL_HEADER);
    if (call !== null) {
      // The reason goes to the operator, in the ring's status, and never to a client.
      const response = await this.#call(request, call).catch((error: unknown) =>
        (error instanceof Refusal ? error : new Refusal(500, "failed", messageOf(error))).response(),
      );
      response.headers.set(CALL_HEADER, call);
      response.headers.set("cache-control", "no-store");
      return response;
    }
    try {
      return await this.#serve(request, handler);
    } catch (error) {
      if (error instanceof Refusal) return error.response();
      throw error;
    }
  }

  protected abstract parts(): Promise<Parts>;

  /** `body` is the greeting's. */
  protected abstract partsToGreet(body: Uint8Array): Promise<Parts>;

  async #serve(request: Request, handler: Handler): Promise<Response> {
    const { headers } = request;
    const caller = callerOf(headers);
    if (!this.#isAuthentic(headers, caller)) {
      // A peer's grant may be out of date, and the router's own token good.
      if (caller) return misdirected(0, this.#options.shard);
      throw unauthorized();
    }
    const route = parseRoute(headers.get(ROUTE_HEADER), caller);
    if (route)
      return uncached(await (await this.parts()).server.serve(request, route, handler, caller?.shard));
    if (caller) throw new Refusal(403, "not_granted", "a grant is good only for requests with a key");
    return handler(request, undefined);
  }

  async #call(request: Request, name: string): Promise<Response> {
    const caller = callerOf(request.headers);
    if (!this.#isAuthentic(request.headers, caller)) throw unauthorized();
    const body = new Uint8Array(await request.arrayBuffer());
    const isGreeting = name === "hello" && !caller;
    const parts = await (isGreeting ? this.partsToGreet(body) : this.parts());
    return answerCall(parts, request, name, body, caller?.shard);
  }

  #isAuthentic(headers: Headers, caller: Caller | undefined): boolean {
    const { token } = this.#options;
    return caller
      ? sameDigest(grantFor(token, caller.shard), caller.grant)
      : sameDigest(token, headers.get(TOKEN_HEADER) ?? "");
  }
}

function callerOf(headers: Headers): Caller | undefined {
  const header = headers.get(PEER_HEADER);
  return header === null ? undefined : parseCaller(header);
}

function unauthorized(): Refusal {
  return new Refusal(401, "unauthorized", "the shard's token does not match the one sent");
}

/** A cache in front of the shard goes by the URL, which need not hold the key. The shard's own word on it stands. */
function uncached(response: Response): Response {
  if (response.status === 101 || response.headers.has("cdn-cache-control")) return response;
  const copy = new Response(response.body, response);
  copy.headers.set("cdn-cache-control", "no-store");
  if (!copy.headers.has("cache-control")) copy.headers.set("cache-control", "private");
  return copy;
}
