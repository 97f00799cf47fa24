import { connect, type Socket } from "node:net";

const CONNECTIONS = 16;

/** Raw keep-alive connections, which stay open between rounds so that a round can be a few milliseconds long. */
export class Load {
  readonly #sockets: Socket[];
  readonly #requestFor: (count: number) => string;
  #count = 0;

  constructor(url: URL, requestFor: (count: number) => string) {
    this.#sockets = Array.from({ length: CONNECTIONS }, () => connect(Number(url.port), url.hostname));
    this.#requestFor = requestFor;
  }

  async send(requests: number): Promise<void> {
    await Promise.all(this.#sockets.map((socket) => this.#sendOn(socket, requests / CONNECTIONS)));
  }

  close(): void {
    for (const socket of this.#sockets) socket.destroy();
  }

  #sendOn(socket: Socket, requests: number): Promise<void> {
    return new Promise((resolve, reject) => {
      let left = requests;
      let reply = "";
      const next = (): void => {
        reply = "";
        if (left-- > 0) socket.write(this.#requestFor(this.#count++));
        else {
          socket.removeAllListeners("data");
          resolve();
        }
      };
      socket.on("data", (data) => {
        reply += data.toString("latin1");
        if (!reply.startsWith("HTTP/1.1 200")) reject(new Error(reply));
        else if (reply.endsWith("\r\nok") || reply.endsWith("\r\n0\r\n\r\n")) next();
      });
      next();
    });
  }
}
