import { type Actor, type Clock, never } from "./clock.ts";
import type { Dice } from "./random.ts";

/** Failures as a deployed Worker meets them. Only a host that is `refusing` does none of the work. */
export const AILMENTS = ["refusing", "hanging", "resetting", "garbling"] as const;

const LOST = "Network connection lost.";
/** A caller hears of a cut link at once, or only when its connection times out. */
const GIVES_UP_MS = [10, 1_000, 15_000];

export const HEALTHY_NETWORK = {
  /** The chance that a request is held up on its way. It arrives even if its caller has given up. */
  late: 0,
  /** The chance that a request which is safe to repeat arrives a second time. */
  duplicated: 0,
  /** The most that either is behind. */
  lateMs: 12_000,
};

export interface Host extends Actor {
  readonly name: string;
  readonly url: string;
  handler: (request: Request) => Response | Promise<Response>;
  state: "up" | (typeof AILMENTS)[number];
  /** The most that each direction takes. */
  latencyMs: number;
  skewMs: number;
}

export class Network {
  faults = { ...HEALTHY_NETWORK };
  /** The callers that have run into the limit on subrequests. */
  readonly overLimit = new Set<string>();
  readonly #hosts = new Map<string, Host>();
  readonly #cuts = new Set<string>();

  constructor(
    private readonly clock: Clock,
    private readonly dice: Dice,
  ) {}

  /** Puts a server at `http://NAME.test`. */
  serve(name: string, handler: Host["handler"] = () => new Response(name)) {
    const host: Host = { name, url: `http://${name}.test`, handler, state: "up", latencyMs: 10, skewMs: 0 };
    this.#hosts.set(host.url, host);
    return host;
  }

  /** Gives a server a second URL. */
  alias(name: string, host: Host) {
    const url = `http://${name}.test`;
    this.#hosts.set(url, host);
    return url;
  }

  /** Loses all that goes this way: the requests of `from`, and its answers to those of `to`. */
  cut(from: string, to: string) {
    this.#cuts.add(`${from} ${to}`);
  }

  isCut(from: string, to: string) {
    return this.#cuts.has(`${from} ${to}`);
  }

  heal() {
    this.#cuts.clear();
    this.faults = { ...HEALTHY_NETWORK };
  }

  /** For a caller with no name, whose links are never cut. */
  readonly fetch = (input: string | URL | Request, init?: RequestInit) => this.send("", input, init);

  send(from: string, input: string | URL | Request, init?: RequestInit) {
    // A request follows a signal only weakly, so the garbage collector would decide whether it is heard.
    const signal = init?.signal ?? (input instanceof Request ? input.signal : undefined);
    if (signal?.aborted) return Promise.reject(signal.reason);
    // A copy would pipe the body through one more stream, which is most of what a call costs here.
    const request = input instanceof Request && !init ? input : new Request(input, init);
    const { dice, faults } = this;
    const delay = () => dice.between(0, dice.pick([faults.lateMs / 50, faults.lateMs]));
    if (dice.chance(faults.duplicated) && isSafeToRepeat(request))
      this.#exchange(from, request.clone(), delay()).catch(() => {});
    return unlessAborted(this.#exchange(from, request, dice.chance(faults.late) ? delay() : 0), signal);
  }

  async #exchange(from: string, request: Request, lateMs: number) {
    const { clock, dice } = this;
    const caller = clock.actor;
    const host = this.#hosts.get(new URL(request.url).origin);
    const travelMs = () => dice.between(1, host?.latencyMs ?? 1);
    const giveUp = async () => {
      await clock.sleep(dice.pick(GIVES_UP_MS), caller);
      throw new Error(LOST);
    };
    await clock.sleep(travelMs() + lateMs);
    if (!host) return new Response("error code: 1016", { status: 530 });
    if (this.isCut(from, host.name)) return giveUp();
    const { state } = host;
    if (state === "refusing") return new Response("error code: 521", { status: 521 });
    clock.actor = host;
    let response: Response;
    try {
      response = await host.handler(request);
    } catch (error) {
      await clock.sleep(0, caller);
      throw error;
    }
    await clock.sleep(travelMs(), caller);
    if (this.isCut(host.name, from)) return giveUp();
    if (state === "hanging") return never();
    if (state === "resetting") throw new Error(LOST);
    return state === "garbling" ? new Response("error code: 520", { status: 520 }) : response;
  }
}

/** The protocol allows any of its calls to arrive twice. Nothing promises that of a client's write. */
const isSafeToRepeat = (request: Request) => request.method === "GET" || request.headers.has("ringway-call");

/** Apart from `fetch`, because a listener that can see the request keeps both it and the signal alive for ever. */
function unlessAborted(answer: Promise<Response>, signal: AbortSignal | undefined) {
  return new Promise<Response>((resolve, reject) => {
    const abort = () => reject(signal!.reason);
    signal?.addEventListener("abort", abort);
    answer.then(resolve, reject).finally(() => signal?.removeEventListener("abort", abort));
  });
}
