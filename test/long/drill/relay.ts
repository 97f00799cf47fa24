import { request as httpRequest, type IncomingMessage } from "node:http";
import { buffer } from "node:stream/consumers";

/** Passes a request on, and gives the whole answer. */
export async function relay({ method, headers, url }: IncomingMessage, body: Buffer, server: string) {
  const answer = await new Promise<IncomingMessage>((resolve, reject) => {
    httpRequest(server + url, { method, headers, agent: false }, resolve)
      .on("error", reject)
      .end(body);
  });
  const { connection: _, ...answerHeaders } = answer.headers;
  return { status: answer.statusCode!, headers: answerHeaders, body: await buffer(answer) };
}
