import { connect } from "node:net";

const CONNECTIONS = 16;

/** Sends `count` requests over raw keep-alive connections, which costs the client little. */
export async function sendLoad(url: URL, count: number, nextRequest: () => string): Promise<void> {
  await Promise.all(
    Array.from({ length: CONNECTIONS }, () => sendOnOne(url, count / CONNECTIONS, nextRequest)),
  );
}

function sendOnOne(url: URL, count: number, nextRequest: () => string): Promise<void> {
  return new Promise((resolve, reject) => {
    const socket = connect(Number(url.port), url.hostname);
    let left = count;
    let reply = "";
    socket.on("error", reject).on("close", () => reject(new Error(`the connection closed after: ${reply}`)));
    socket.on("data", (data) => {
      reply += data.toString("latin1");
      if (!reply.startsWith("HTTP/1.1 200")) socket.destroy();
      else if (reply.endsWith("\r\nok") || reply.endsWith("\r\n0\r\n\r\n")) {
        reply = "";
        if (--left > 0) socket.write(nextRequest());
        else {
          resolve();
          socket.destroy();
        }
      }
    });
    socket.write(nextRequest());
  });
}
