// WebSockets and other upgrades, between a client and the application.
import type { IncomingMessage } from "node:http";
import { type Duplex, pipeline, Transform } from "node:stream";
import { refuseUpgrade } from "../../origin/node/listeners.ts";
import { toResponse } from "../../origin/node/messages.ts";
import { send } from "../../origin/node/send.ts";
import { headersFor, unreachable } from "./upstream.ts";

/** A close frame with the code 1012, "service restart". */
const CLOSE_FRAME = Buffer.from([0x88, 2, 0x03, 0xf4]);
const CLOSE_WAIT_MS = 1_000;

/** Gives the way to end it. */
export function tunnel(upstream: URL, incoming: IncomingMessage, client: Duplex, head: Buffer): () => void {
  const { method = "GET", url: path = "/" } = incoming;
  const headers = [...headersFor(incoming), ["Connection", "Upgrade"] as const];
  let close = (): void => void client.destroy();
  const connect = (answer: IncomingMessage, application: Duplex, early: Buffer): void => {
    const lines = answer.rawHeaders.map((text, i) => (i % 2 === 0 ? `${text}: ` : `${text}\r\n`));
    client.write(`HTTP/1.1 101 ${answer.statusMessage}\r\n${lines.join("")}\r\n`, "latin1");
    client.unshift(head);
    application.unshift(early);
    const frames = answer.headers.upgrade?.toLowerCase() === "websocket" ? new Frames() : undefined;
    pipeline(client, application, () => {});
    pipeline([application, ...(frames ? [frames] : []), client], () => client.destroy());
    close = () => {
      client.unpipe(application).resume();
      frames?.close();
      setTimeout(() => client.destroy(), frames ? CLOSE_WAIT_MS : 0);
    };
  };
  send({ server: upstream, method, path, headers, onStart: (request) => request.on("upgrade", connect) })
    .then(toResponse, unreachable)
    .then((response) => refuseUpgrade(incoming, client, response))
    .catch(() => client.destroy());
  return () => close();
}

/** Passes a server's frames on, and knows where they end, so that a close frame can go between two. */
class Frames extends Transform {
  #header: number[] = [];
  #payloadLeft = 0;
  #state: "open" | "closing" | "closed" = "open";

  close(): void {
    if (this.#state === "open") this.#state = "closing";
    if (this.#isDue) this.#end();
  }

  override _transform(chunk: Buffer, _: string, done: () => void): void {
    let at = 0;
    while (at < chunk.length && this.#state !== "closed" && !this.#isDue) {
      const taken = Math.min(this.#payloadLeft, chunk.length - at);
      this.#payloadLeft -= taken;
      at += taken;
      if (taken === 0) this.#readHeader(chunk.readUInt8(at++));
    }
    if (at > 0) this.push(chunk.subarray(0, at));
    if (this.#isDue) this.#end();
    done();
  }

  get #isDue(): boolean {
    return this.#state === "closing" && this.#header.length === 0 && this.#payloadLeft === 0;
  }

  #end(): void {
    this.#state = "closed";
    this.push(CLOSE_FRAME);
  }

  /** RFC 6455, section 5.2. A server's frames have no mask. */
  #readHeader(byte: number): void {
    const [, short, ...long] = [...this.#header, byte];
    this.#header.push(byte);
    if (short === undefined || long.length < ({ 126: 2, 127: 8 }[short] ?? 0)) return;
    this.#payloadLeft = long.length === 0 ? short : long.reduce((length, next) => 256 * length + next);
    this.#header = [];
  }
}
