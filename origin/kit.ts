import { CALL_HEADER, grantFor } from "../protocol/handoff.ts";
import { ROUTE_HEADER, TOKEN_HEADER } from "../protocol/names.ts";
import { sameDigest } from "../ring/digest.ts";
import { answerCall, type Parts } from "./calls.ts";
import { misdirected } from "./forward.ts";
import { Participant } from "./participant.ts";
import { Refusal } from "./refusal.ts";
import { type Caller, parseCaller, parseRoute } from "./route.ts";
import type { Place } from "./scope.ts";
import { type Access, type Handler, Server } from "./serve.ts";
import { type KitOptions, PEER_HEADER, Shard } from "./shard.ts";
import { Standing } from "./standing.ts";

/** One for each shard, in one process or Durable Object, with every change to its records going through it. */
export class OriginKit {
  private readonly options: KitOptions;
  private loading: Promise<Parts> | undefined;

  constructor(options: KitOptions) {
    if (!/^[0-9a-f]{64}$/.test(options.token)) {
      throw new TypeError("token must be the shard's Ringway-Token: 64 lower-case hex digits");
    }
    this.options = options;
  }

  /** Answers the kit's own calls, forwards keys that have moved, and gives the rest to `handler`. */
  async handle(request: Request, handler: Handler): Promise<Response> {
    try {
      return await this.dispatch(request, handler);
    } catch (error) {
      if (error instanceof Refusal) return error.response();
      throw error;
    }
  }

  /** Guards work that no request carries, such as a WebSocket message. Rejects if the key has moved. */
  async run<Result>(place: Place, work: (access: Access) => Result | Promise<Result>): Promise<Result> {
    return (await this.parts()).server.run(place, work);
  }

  private async dispatch(request: Request, handler: Handler): Promise<Response> {
    const { headers } = request;
    const peerHeader = headers.get(PEER_HEADER);
    const caller = peerHeader === null ? undefined : parseCaller(peerHeader);
    const call = headers.get(CALL_HEADER);
    if (!this.isAuthentic(headers, caller)) {
      // A peer's grant may be out of date, and the router's own token good.
      if (caller && call === null) return misdirected(0, this.options.shard);
      const refusal = new Refusal(
        401,
        "unauthorized",
        "the shard's token does not match the one sent",
      ).response();
      if (call !== null) refusal.headers.set(CALL_HEADER, call);
      return refusal;
    }
    if (call !== null) return answerCall(await this.parts(), request, call, caller?.shard);
    const route = parseRoute(headers.get(ROUTE_HEADER), caller);
    if (route) return (await this.parts()).server.serve(request, route, handler, caller?.shard);
    if (caller) throw new Refusal(403, "not_granted", "a grant is good only for requests with a key");
    return handler(request, undefined);
  }

  private isAuthentic(headers: Headers, caller: Caller | undefined): boolean {
    const { token } = this.options;
    return caller
      ? sameDigest(grantFor(token, caller.shard), caller.grant)
      : sameDigest(token, headers.get(TOKEN_HEADER) ?? "");
  }

  private parts(): Promise<Parts> {
    this.loading ??= assemble(this.options).catch((error: unknown) => {
      this.loading = undefined;
      throw error;
    });
    return this.loading;
  }
}

async function assemble(options: KitOptions): Promise<Parts> {
  const shard = new Shard(options);
  await shard.ledger.load();
  const participant = new Participant(shard);
  const standing = new Standing(shard);
  return { shard, participant, standing, server: new Server(shard, participant, standing) };
}
