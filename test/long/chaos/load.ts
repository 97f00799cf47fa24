import { Pool } from "undici";
import { startShards, type TestShard } from "../../support/shards.ts";
import { type Stack, startStack } from "../../support/stack.ts";

const CLIENTS = 16;

export interface Figure {
  readonly what: string;
  readonly measured: string;
  readonly target: string;
  readonly isMet: boolean;
}

export function none(what: string, count: number, outOf: number): Figure {
  const measured = `${count} of ${outOf.toLocaleString("en")}`;
  return { what, measured, target: "0", isMet: count === 0 && outOf > 0 };
}

export const answerOk: TestShard["handler"] = (request, response) =>
  request.resume().on("end", () => response.end("ok"));

export async function withFleet<T>(size: number, run: (stack: Stack, shards: TestShard[]) => Promise<T>) {
  const ids = Array.from({ length: size }, (_, i) => `s${i}`);
  const [stack, shards] = await Promise.all([startStack(), startShards(ids, answerOk)]);
  try {
    return await run(stack, shards);
  } finally {
    await Promise.all([stack.stop(), ...shards.map((shard) => shard.stop())]);
  }
}

export interface Sent {
  readonly path: string;
  readonly method?: "GET" | "POST";
}

/** Sends each request, several at a time. `see` gets the shard and version of a 200, and nothing for a failure. */
export async function sendAll(
  url: string,
  requests: IterableIterator<Sent>,
  see: (path: string, shard?: string, version?: string) => void,
) {
  const pool = new Pool(url, { connections: CLIENTS });
  const clients = Array.from({ length: CLIENTS }, async () => {
    for (const { path, method = "GET" } of requests) {
      try {
        const { statusCode, headers, body } = await pool.request({
          path,
          method,
          body: method === "POST" ? path : undefined,
        });
        if ((await body.text()) !== "ok" || statusCode !== 200) see(path);
        else see(path, String(headers["x-shard"]), /version=(\d+)/.exec(String(headers["x-route"]))?.[1]);
      } catch {
        see(path);
      }
    }
  });
  await Promise.all(clients);
  await pool.close();
}

/** Keeps sending for as long as `act` takes. */
export async function underLoad(
  url: string,
  request: (count: number) => Sent,
  see: Parameters<typeof sendAll>[2],
  act: () => Promise<void>,
) {
  let isOver = false;
  let count = 0;
  function* requests() {
    while (!isOver) yield request(count++);
  }
  const load = sendAll(url, requests(), see);
  await act().finally(() => {
    isOver = true;
    return load;
  });
  return count;
}
