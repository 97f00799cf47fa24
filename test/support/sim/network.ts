import { type Clock, never } from "./clock.ts";
import type { Dice } from "./random.ts";

/** Failures as a deployed Worker meets them. Only a host that is `refusing` does none of the work. */
export const AILMENTS = ["refusing", "hanging", "resetting", "garbling"] as const;

export interface Host {
  readonly url: string;
  handler: (request: Request) => Response | Promise<Response>;
  state: "up" | (typeof AILMENTS)[number];
  /** The most that each direction takes. */
  latencyMs: number;
}

export class Network {
  readonly #hosts = new Map<string, Host>();

  constructor(
    private readonly clock: Clock,
    private readonly dice: Dice,
  ) {}

  /** Puts a server at `http://NAME.test`. */
  serve(name: string, handler: Host["handler"] = () => new Response(name)) {
    const host: Host = { url: `http://${name}.test`, handler, state: "up", latencyMs: 10 };
    this.#hosts.set(host.url, host);
    return host;
  }

  readonly fetch = (input: string | URL | Request, init?: RequestInit) => {
    // A request follows a signal only weakly, so the garbage collector would decide whether it is heard.
    const signal = init?.signal ?? (input instanceof Request ? input.signal : undefined);
    if (signal?.aborted) return Promise.reject(signal.reason);
    return unlessAborted(this.#exchange(new Request(input, init)), signal);
  };

  async #exchange(request: Request) {
    const host = this.#hosts.get(new URL(request.url).origin);
    const travel = () => this.clock.sleep(this.dice.between(1, host?.latencyMs ?? 1));
    await travel();
    if (!host) return new Response("error code: 1016", { status: 530 });
    const { state } = host;
    if (state === "refusing") return new Response("error code: 521", { status: 521 });
    const response = await host.handler(request);
    await travel();
    if (state === "hanging") return never();
    if (state === "resetting") throw new Error("Network connection lost.");
    return state === "garbling" ? new Response("error code: 520", { status: 520 }) : response;
  }
}

/** Apart from `fetch`, because a listener that can see the request keeps both it and the signal alive for ever. */
function unlessAborted(answer: Promise<Response>, signal: AbortSignal | undefined) {
  return new Promise<Response>((resolve, reject) => {
    const abort = () => reject(signal!.reason);
    signal?.addEventListener("abort", abort);
    answer.then(resolve, reject).finally(() => signal?.removeEventListener("abort", abort));
  });
}
