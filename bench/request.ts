// workerd's CPU for one proxied request, and its rate for large bodies. Needs Linux and nginx.
import { execFileSync } from "node:child_process";
import { cpus } from "node:os";
import { SNAPSHOT_KEY } from "../protocol/names.ts";
import { type RingInput, snapshotOf } from "../test/worker/snapshot.ts";
import { benchBodies } from "./request/bodies.ts";
import { benchHedging } from "./request/hedging.ts";
import { sendLoad } from "./request/load.ts";
import { startOrigin } from "./request/origin.ts";
import { bundle, startWorkerd, worker } from "./request/workerd.ts";

// Rounds are short and alternate, so that whatever else the machine does falls on every Worker alike.
const ROUNDS = 60;
const REQUESTS_PER_ROUND = 800;
/** A router must also have met nearly every one of its shards, which it decodes on first use. */
const WARM_UP_REQUESTS = { each: 16_000, perShard: 2 };

/** Takes the routers' traffic reports, so that sampling and sending them is measured too. */
const CONTROL = `export default {};
export class Reports { fetch() { return Response.json({ gapMs: 3500 }); } }`;

const BROWSER_HEADERS = [
  "accept: text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8",
  "accept-encoding: br, gzip",
  "accept-language: en-GB,en;q=0.9",
  "user-agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 Chrome/130.0 Safari/537.36",
  "referer: https://example.com/",
  "cf-connecting-ip: 192.0.2.1",
  "cf-ray: 8f1c2d3e4f5a6b7c",
].join("\r\n");

const start = (method: string, count: number): string =>
  `${method} /items/tenant-${count} HTTP/1.1\r\nhost: site${count % 100}.example.com\r\n`;

const REQUESTS = {
  get: (count: number) => `${start("GET", count)}\r\n`,
  browser: (count: number) =>
    `${start("GET", count)}${BROWSER_HEADERS}\r\ncookie: prefs=${"x".repeat(2000)}; sid=s${count}\r\n\r\n`,
  post: (count: number) => `${start("POST", count)}content-length: 1024\r\n\r\n${"x".repeat(1024)}`,
};

interface Contender {
  readonly title: string;
  readonly entry: string;
  /** Contenders are compared with the first that has the same kind of request. */
  readonly request: keyof typeof REQUESTS;
  readonly rings?: Record<string, RingInput>;
}

function contenders(origin: string): Contender[] {
  const ring = (count: number, rules: Partial<RingInput> = {}): RingInput => ({
    mode: "cache",
    shards: Array.from({ length: count }, (_, i) => ({ id: `s${i}`, url: `${origin}/s${i}` })),
    ...rules,
  });
  const sites = Array.from({ length: 100 }, (_, i) => [
    `r${i}`,
    ring(3, { routes: [`site${i}.example.com/*`] }),
  ]);
  const bare = { title: "Bare proxy", entry: "bench/request/bare.ts" };
  const entry = "worker/index.ts";
  return [
    { ...bare, request: "get" },
    { title: "The runtime calls alone, with no routing", entry: "bench/request/floor.ts", request: "get" },
    { title: "Ringway, 3 shards", entry, request: "get", rings: { r: ring(3) } },
    { title: "Ringway, 10,000 shards", entry, request: "get", rings: { r: ring(10_000) } },
    { title: "Ringway, 100 rings", entry, request: "get", rings: Object.fromEntries(sites) },
    { title: "Hono, hashring and KV", entry: "bench/request/hono-hashring.js", request: "get" },
    { ...bare, request: "browser" },
    {
      title: "Ringway, cookie key",
      entry,
      request: "browser",
      rings: { r: ring(3, { key: ["{cookie:sid}"] }) },
    },
    { ...bare, request: "post" },
    { title: "Ringway", entry, request: "post", rings: { r: ring(3) } },
  ];
}

/** A process for each, so that none pays for collecting another's garbage. */
async function startContender(
  { entry, rings, request }: Contender,
  origin: string,
  stripCfConnectingIp: boolean,
) {
  const workerd = await startWorkerd([
    worker("contender", await bundle(entry), {
      stripCfConnectingIp,
      bindings: { ORIGIN: origin },
      kvNamespaces: ["RINGWAY_KV"],
      durableObjects: { RINGWAY_CONTROL: { className: "Reports", scriptName: "control" } },
      compatibilityFlags: entry.endsWith(".js") ? ["nodejs_compat"] : rings ? ["enable_request_signal"] : [],
    }),
    worker("control", CONTROL, { durableObjects: { RINGWAY_CONTROL: "Reports" } }),
  ]);
  pin(workerd.pid, "0");
  const kv = await workerd.miniflare.getKVNamespace("RINGWAY_KV", "contender");
  await (rings ? kv.put(SNAPSHOT_KEY, await snapshotOf(rings)) : kv.put("members", '["a","b","c"]'));
  const url = await workerd.miniflare.unsafeGetDirectURL("contender");
  let sent = 0;
  const load = (count: number): Promise<void> => sendLoad(url, count, () => REQUESTS[request](sent++));
  await load(WARM_UP_REQUESTS.each + WARM_UP_REQUESTS.perShard * (rings?.r?.shards.length ?? 0));
  return { ...workerd, load, totalMs: 0 };
}

/** With workerd on a core of its own, two copies of one Worker measure within about 2% of each other. */
function pin(pid: number, cores: string): void {
  execFileSync("taskset", ["--all-tasks", "--cpu-list", "--pid", cores, String(pid)], { stdio: "ignore" });
}

/** Microseconds of CPU per request, for each contender. */
async function measure(all: Contender[], stripCfConnectingIp: boolean, origin: string): Promise<number[]> {
  const running: Awaited<ReturnType<typeof startContender>>[] = [];
  try {
    for (const contender of all) running.push(await startContender(contender, origin, stripCfConnectingIp));
    for (let round = 0; round < ROUNDS; round++) {
      for (const each of running) {
        const beforeMs = each.cpuMs();
        await each.load(REQUESTS_PER_ROUND);
        each.totalMs += each.cpuMs() - beforeMs;
      }
    }
    return running.map(({ totalMs }) => (1000 * totalMs) / (ROUNDS * REQUESTS_PER_ROUND));
  } finally {
    await Promise.all(running.map(({ miniflare }) => miniflare.dispose()));
  }
}

export default async function benchRequest(): Promise<void> {
  const lastCore = cpus().length - 1;
  // nginx inherits this.
  pin(process.pid, String(lastCore));
  const origin = await startOrigin();
  try {
    const all = contenders(origin.url);
    // miniflare sends every `fetch` through a Worker of its own, unless told not to. That adds to both sides of a ratio.
    const runs = [await measure(all, true, origin.url), await measure(all, false, origin.url)];
    console.log("| Request | Worker | µs, miniflare's defaults | ÷ bare | µs, no outbound Worker | ÷ bare |");
    console.log("| --- | --- | --- | --- | --- | --- |");
    for (const [i, { title, request }] of all.entries()) {
      const bare = all.findIndex((other) => other.request === request);
      const cells = runs.map((us) => `${us[i]!.toFixed(0)} | ${(us[i]! / us[bare]!).toFixed(2)}`);
      console.log(`| ${request} | ${title} | ${cells.join(" | ")} |`);
    }
  } finally {
    pin(process.pid, `0-${lastCore}`);
    await origin.stop();
  }
  await benchBodies();
  await benchHedging();
}
