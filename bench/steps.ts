// The router's own steps, apart from the runtime's: reading each kind of key, matching routes, and failing over.
import { parseAddress } from "../ring/address.ts";
import { buildRing } from "../ring/index.ts";
import { compileKey } from "../ring/key/index.ts";
import { Routes } from "../ring/route.ts";
import { fleet, someKeys } from "../test/support/specs.ts";
import { printTable } from "./support/figures.ts";

const INPUTS = 2_000;
const CELL_MS = 200;
const KEYS = someKeys(INPUTS);
const FLEETS = [3, 100, 1_000, 10_000];

/** Nanoseconds a call, in the best pass. */
function time<Input>(inputs: readonly Input[], step: (input: Input) => unknown): number {
  let bestMs = Infinity;
  for (const deadline = performance.now() + CELL_MS; performance.now() < deadline; ) {
    const start = performance.now();
    for (const input of inputs) if (step(input) === undefined) throw new Error("a step found nothing");
    bestMs = Math.min(bestMs, performance.now() - start);
  }
  return Math.round((bestMs * 1e6) / inputs.length);
}

function keyParts(): void {
  const urls = KEYS.map((key) => `https://${key}.example.com/t/${key}/caf%C3%A9?page=2&tenant=${key}`);
  const requests = KEYS.map((key, i) => ({
    address: parseAddress(urls[i]!),
    headers: new Map([
      ["x-tenant", key],
      ["cf-connecting-ip", "192.0.2.1"],
      ["cookie", `prefs=${"x".repeat(4_000)}; sid=${key}`],
    ]) as unknown as Headers,
    bodyUpTo: async () => undefined,
  }));
  const parts = [
    "path",
    "subdomain",
    "segment:2",
    "segment:3",
    "query:tenant",
    "header:x-tenant",
    "cookie:sid",
    "ip",
    "nginx-uri",
  ];
  const rows = parts.map((part) => [
    `\`{${part}}\``,
    time(requests, compileKey({ key: [`{${part}}`], mode: "store", keyBodyBytes: 1 })),
  ]);
  printTable(["Step", "ns"], [["Splitting the URL", time(urls, parseAddress)], ...rows]);
}

function routes(): void {
  const row = (
    title: string,
    pattern: (i: number) => string,
    url: (i: number) => string,
  ): (string | number)[] => [
    title,
    ...FLEETS.map((count) => {
      const matcher = new Routes(Array.from({ length: count }, (_, i) => [pattern(i), i] as const));
      return time(
        KEYS.map((_, i) => url(i % count)),
        (each) => matcher.match(parseAddress(each)),
      );
    }),
  ];
  printTable(
    ["URL to ring, ns", ...FLEETS.map((count) => `${count} routes`)],
    [
      row(
        "By host",
        (i) => `site${i}.example.com/*`,
        (i) => `https://site${i}.example.com/a/b`,
      ),
      row(
        "By domain",
        (i) => `*.site${i}.com/*`,
        (i) => `https://www.site${i}.com/a/b`,
      ),
      row(
        "By path",
        (i) => `*/app${i}/*`,
        (i) => `https://example.com/app${i}/b`,
      ),
    ],
  );
}

function failover(): void {
  const row = (title: string, isDown: (i: number) => boolean): (string | number)[] => [
    title,
    ...FLEETS.map((count) => {
      const { target } = buildRing({ mode: "cache", shards: fleet(count, (i) => ({ down: isDown(i) })) });
      return time(KEYS.slice(0, 200), target);
    }),
  ];
  printTable(
    ["Key to a shard that is up, ns", ...FLEETS.map((count) => `${count} shards`)],
    [
      row("Half down", (i) => i % 2 > 0),
      row("Nine in ten down", (i) => i % 10 > 0),
      row("All but one down", (i) => i > 0),
    ],
  );
}

export default async function benchSteps(): Promise<void> {
  keyParts();
  routes();
  failover();
}
