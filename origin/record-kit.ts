import { CONTROL_CALLS } from "../protocol/handoff.ts";
import { type ControlHandlers, type Parts, type PeerHandlers, readCall } from "./calls.ts";
import { Kit } from "./kit.ts";
import type { KitOptions } from "./options.ts";
import { enrol, greet, meet, retire } from "./ownership/enrolment.ts";
import { SoleClaim } from "./ownership/sole-claim.ts";
import { KitState } from "./ownership/state.ts";
import { RecordShard } from "./record-shard.ts";
import type { Place } from "./scope.ts";
import type { Access } from "./serve/access.ts";
import { Server } from "./serve/server.ts";
import { measure } from "./transfer/measure.ts";
import { Participant } from "./transfer/participant.ts";
import { readerFor } from "./transfer/reader.ts";
import { refill } from "./transfer/refill.ts";
import { agreement, changesQuery } from "./transfer/source.ts";
import { answerComparison, answerPull, comparison, encodePage, pull } from "./transfer/summary.ts";
import { sweep } from "./transfer/sweep.ts";
import { audit, deliver, discard } from "./verify/audit.ts";
import { expire } from "./verify/expire.ts";

interface RecordParts extends Parts {
  readonly claim: SoleClaim;
  readonly participant: Participant;
}

/** One for each shard, in one process or Durable Object, with every change to its records going through it. */
export class OriginKit extends Kit {
  readonly #options: KitOptions;
  #loading: Promise<RecordParts> | undefined;

  constructor(options: KitOptions) {
    super(options);
    this.#options = options;
  }

  /** Guards work that no request carries, such as a WebSocket message. Rejects if the key has moved. */
  async run<Result>(place: Place, work: (access: Access) => Result | Promise<Result>): Promise<Result> {
    return (await this.parts()).server.run(place, work);
  }

  protected parts(): Promise<RecordParts> {
    this.#loading ??= assemble(this.#options, true).catch((error: unknown) => {
      this.#loading = undefined;
      throw error;
    });
    return this.#loading;
  }

  /** Only a greeting that `claims` may take the storage from another process, so that a dry run changes nothing. */
  protected async partsToGreet(body: Uint8Array): Promise<Parts> {
    const { claims } = readCall(CONTROL_CALLS.hello[0], body);
    if (!claims && !this.#loading) return assemble(this.#options, false);
    const loading = this.parts();
    const parts = await loading;
    const { claim } = parts;
    await claim.checkNow().catch((error: unknown) => {
      if (claim.rival === undefined) throw error;
    });
    if (claim.rival === undefined || !claims) return parts;
    // The control plane reaches this process, so this is the one to keep.
    if (this.#loading === loading) this.#loading = undefined;
    parts.participant.endSession();
    const reloaded = await this.parts();
    reloaded.claim.wasTakenBack = claim.rival !== "";
    reloaded.shard.witnesses.compareWith(parts.shard.state.progress);
    reloaded.shard.ownershipChanged();
    return reloaded;
  }
}

async function assemble(options: KitOptions, claims: boolean): Promise<RecordParts> {
  const claim = await SoleClaim.on(options.storage);
  const state = new KitState(claim);
  await claim.load(options.shard, claims);
  const shard = new RecordShard(options, state);
  const participant = new Participant(shard);
  const server = new Server(shard, participant);
  const control = controlHandlers(shard, participant, server);
  return { claim, shard, participant, server, control, peer: peerHandlers(shard, participant) };
}

function controlHandlers(shard: RecordShard, participant: Participant, server: Server): ControlHandlers {
  return {
    hello: (body) => greet(shard, body),
    enrol: async (body) => {
      await enrol(shard, body);
      participant.endSession();
    },
    meet: (body) => meet(shard, body),
    halt: async () => shard.witnesses.bar("outdated"),
    retire: (body) => retire(shard, body),
    refill: (body) => refill(shard, body),
    measure: (body) => measure(shard, body),
    begin: (body) => participant.begin(body),
    copy: ({ batch }) => participant.sessionOf(batch).receiver.copy(),
    prepare: (body) => participant.prepare(body),
    commit: (body) => participant.commit(body),
    abort: (body) => participant.abort(body),
    sweep: (body) => sweep(shard, participant, body),
    audit: (body) => audit(shard, participant, body),
    deliver: ({ strays }) => deliver(shard, server, strays),
    discard: (body) => discard(shard, participant, body),
    expire: (body) => expire(shard, body),
  };
}

function peerHandlers(shard: RecordShard, participant: Participant): PeerHandlers {
  return {
    async compare(caller, bytes) {
      const body = readCall(comparison, bytes);
      const read = await readerFor(shard, participant, caller, body);
      return Response.json({ same: await answerComparison(read, body) });
    },
    async pull(caller, bytes) {
      const body = readCall(pull, bytes);
      const page = await answerPull(await readerFor(shard, participant, caller, body), body);
      return new Response(encodePage(page), { headers: { "content-type": "application/octet-stream" } });
    },
    async changes(caller, bytes) {
      const body = readCall(changesQuery, bytes);
      return Response.json(await participant.sessionOf(body.batch).source.changes(caller, body));
    },
    async agree(caller, bytes) {
      const { batch, seen } = readCall(agreement, bytes);
      participant.sessionOf(batch).source.agree(caller, seen);
      return Response.json({});
    },
  };
}
