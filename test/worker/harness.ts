// The router alone on workerd, with snapshots written straight to KV, in front of shards on real sockets.
import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { connect } from "node:net";
import { createInterface } from "node:readline";
import { buffer } from "node:stream/consumers";
import { Miniflare } from "miniflare";
import { afterAll, beforeAll, expect, onTestFinished, vi } from "vitest";
import { ROUTER_CONFIG, workerOptions } from "../../cli/dev/workers.ts";
import { SNAPSHOT_KEY } from "../../protocol/names.ts";
import { buildRing } from "../../ring/index.ts";
import { startShard as startPlainShard } from "../support/shards.ts";
import { type RingInput, snapshotOf } from "./snapshot.ts";

export const SECRET = "a secret for tests";

/** Waits until the expectations in `check` hold. */
export const eventually = <T>(check: () => T) => vi.waitFor(check, { timeout: 20_000, interval: 5 });

/** Answers with its id once it has the whole body, until `handler` is replaced. */
export async function startShard(id: string) {
  const shard = Object.assign(await startPlainShard(id), {
    seen: [] as IncomingMessage[],
    /** Only those that arrived whole. */
    bodies: [] as Buffer[],
    answer(status = 200, headers = {}, text: string | Buffer = id) {
      shard.handler = (incoming, response) =>
        buffer(incoming).then(
          (body) => shard.bodies.push(body) && response.writeHead(status, headers).end(text),
          () => response.destroy(),
        );
    },
    hang() {
      shard.handler = () => {};
    },
    /** Resets each connection as a request arrives. */
    crash() {
      shard.handler = (incoming) => incoming.socket.destroy();
    },
  });
  shard.server.prependListener("request", (incoming) => shard.seen.push(incoming));
  shard.answer();
  onTestFinished(shard.stop);
  return shard;
}

interface Call {
  method?: string;
  headers?: Record<string, string | string[] | number>;
  body?: string | Buffer;
}

export function useRouter({
  entry = "worker/index.ts",
  bindings = {},
  options = {},
  others = [] as never[],
} = {}) {
  let miniflare: Miniflare;
  let url: URL;
  let version = 0;
  let ringCount = 0;
  const log: string[] = [];
  /** The rings that the running test has served. */
  const served: Record<string, RingInput> = {};

  beforeAll(async () => {
    const local = { RINGWAY_REFRESH_MS: "1", RINGWAY_LOCAL: "true", RINGWAY_SECRET: SECRET, ...bindings };
    const configured = await workerOptions(ROUTER_CONFIG, local, 0, entry);
    const router = { ...configured, name: "router", durableObjects: {}, ...options };
    miniflare = new Miniflare({
      cf: false,
      workers: [router, ...others],
      handleRuntimeStdio: (...streams) =>
        streams.map((input) => createInterface({ input }).on("line", (line) => log.push(line))),
    });
    url = await miniflare.unsafeGetDirectURL("router");
  });
  afterAll(() => miniflare.dispose());

  /** The path goes out exactly as written. */
  function open(path: string, { method, headers }: Call = {}) {
    return request({ host: url.hostname, port: url.port, path, method, headers, agent: false });
  }

  async function call(path: string, options: Call = {}) {
    const [response] = await once(open(path, options).end(options.body), "response");
    const { statusCode: status, headers } = response as IncomingMessage;
    const bytes = await buffer(response);
    const text = bytes.toString();
    const problem = headers["proxy-status"] && text ? JSON.parse(text) : undefined;
    return { status, headers, bytes, text, problem, code: problem?.code };
  }

  /** Resolves once the router has the snapshot, which shows when a further ring refuses a request without a key. */
  async function publish(rings: Record<string, RingInput>) {
    const host = `v${++version}.published`;
    const marker: RingInput = {
      mode: "store",
      routes: [`${host}/*`],
      key: ["{header:absent}"],
      shards: [{ id: "none", url: "http://none.invalid" }],
    };
    const kv = await miniflare.getKVNamespace("RINGWAY_KV", "router");
    await kv.put(SNAPSHOT_KEY, await snapshotOf({ ...rings, marker }, version));
    await eventually(async () =>
      expect([400, 401]).toContain((await call("/", { headers: { host } })).status),
    );
  }

  /** A new ring, with one new shard for each letter of `ids`. Its host is `NAME.test`. */
  async function serve(ids: string, rules: Partial<RingInput> = {}, changes: Record<string, object> = {}) {
    const name = `ring${++ringCount}`;
    const host = `${name}.test`;
    const list = await Promise.all([...ids].map(startShard));
    const spec: RingInput = {
      mode: "cache",
      routes: [`*${host}/*`],
      key: ["{segment:1}"],
      shards: list.map(({ id, url }) => ({ id, url, ...changes[id] })),
      ...rules,
    };
    const republish = (more: Partial<RingInput>) =>
      publish(Object.assign(served, { [name]: { ...spec, ...more } }));
    onTestFinished(() => void delete served[name]);
    await republish({});
    const { publish: _, ...plain } = spec;
    const ring = buildRing(plain);
    const withHost = (options: Call) => ({ ...options, headers: { host, ...options.headers } });
    return {
      name,
      host,
      ring,
      version,
      list,
      shards: Object.fromEntries(list.map((shard) => [shard.id, shard])),
      call: (path: string, options: Call = {}) => call(path, withHost(options)),
      open: (path: string, options: Call = {}) => open(path, withHost(options)),
      /** A raw connection, on which the head of a request has been sent. */
      begin(line: string, ...headers: string[]) {
        const socket = connect(Number(url.port), url.hostname).on("error", () => {});
        const client = Object.assign(socket, { received: "" });
        client.on("data", (data) => (client.received += data));
        client.write([`${line} HTTP/1.1`, `host: ${host}`, ...headers, "", ""].join("\r\n"));
        onTestFinished(() => void client.destroy());
        return client;
      },
      republish,
      /** A key that the shard owns. */
      keyOn: (id: string) => KEYS.find((key) => ring.owner(key).id === id)!,
      callCount: () => list.reduce((sum, shard) => sum + shard.seen.length, 0),
    };
  }

  return { call, publish, serve, log, url: () => url };
}

export const KEYS = Array.from({ length: 60 }, (_, i) => `key${i}`);
