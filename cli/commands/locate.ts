import type { Client } from "../../client/index.ts";
import { parseAddress } from "../../ring/address.ts";
import { claimedRoutes } from "../../ring/build/claims.ts";
import { CLIENT_IP_HEADER, checkedKey, compileKey, type KeyedRequest } from "../../ring/key/index.ts";
import { KEY_BYTES_MAX } from "../../ring/limits.ts";
import { type Locator, locator, type Placement } from "../../ring/locate.ts";
import { Routes } from "../../ring/route.ts";
import { connect } from "../connect.ts";
import { Failure } from "../failure.ts";
import { openRows, type ReadOptions } from "../files/rows.ts";
import { fetchRing, type LocalRing } from "../local-ring.ts";
import { inline, table } from "../output/format.ts";
import type { Terminal } from "../output/terminal.ts";

interface LocateInput extends ReadOptions {
  readonly ring?: string;
  readonly keys: readonly string[];
  readonly file?: string;
  readonly url?: string;
  readonly header?: readonly string[];
  readonly data?: string;
  readonly method?: string;
  readonly ip?: string;
}

type DescribedRequest = KeyedRequest & { readonly method: string };

export async function locate(input: LocateInput, terminal: Terminal): Promise<void> {
  const { ring, keys, file, url } = input;
  if (
    [keys[0], file, url].filter((source) => source !== undefined).length !== 1 ||
    (ring ?? url) === undefined
  ) {
    throw new Failure(
      "Give a ring and its keys, a ring and --file, or --url.",
      "For example: ringway locate web /users/1",
    );
  }
  const client = connect(terminal);
  if (url !== undefined) return locateRequest(client, requestOf(url, input), ring, terminal);
  if (keys.some((key) => checkedKey(key) !== key))
    throw new Failure(`A key has from 1 byte to ${KEY_BYTES_MAX / 1024} KiB.`);
  const local = await fetchRing(client, ring!);
  if (file !== undefined) return locateFile(local, file, input, terminal);
  const place = locatorOf(local);
  const placements = keys.map((key) => place(key, true));
  terminal.result({ ring, version: local.view.version, placements }, () => placementLines(placements));
}

function locatorOf({ view, lookup, ids }: LocalRing): Locator {
  return locator(lookup, view.rules.mode, (index) => ids[index]!);
}

function placementLines(placements: readonly Placement[]): string[] {
  const rows = placements.map(({ key, hash, slot, shards, target, pinned, failover = [] }) => [
    key,
    String(hash),
    String(slot),
    shards.join(", ") || "-",
    target ?? "-",
    failover.join(", "),
    [
      pinned && "pinned",
      shards.length === 0 ? "refused: it has no pin" : target !== shards[0] && "its owner is out",
    ]
      .filter(Boolean)
      .join("; "),
  ]);
  return table(["KEY", "HASH", "SLOT", "HOLDERS", "GOES TO", "FAILOVER ORDER", "NOTE"], rows);
}

/** Prints as it reads, so a fault in the file ends the output early, with exit code 1. */
async function locateFile(
  local: LocalRing,
  path: string,
  options: ReadOptions,
  terminal: Terminal,
): Promise<void> {
  const { batches } = await openRows(path, options, terminal);
  const { name, version } = local.view;
  const place = locatorOf(local);
  const { json } = terminal;
  await terminal.stream(
    json ? `{"ring":"${name}","version":${version},"placements":[` : "key\tslot\tholders\ttarget\n",
  );
  let separator = "\n";
  for await (const rows of batches) {
    let text = "";
    for (const { key } of rows) {
      const placement = place(key, false);
      const { slot, shards, target } = placement;
      text += json
        ? separator + JSON.stringify(placement)
        : `${inline(key)}\t${slot}\t${shards.join()}\t${target ?? ""}\n`;
      separator = ",\n";
    }
    await terminal.stream(text);
  }
  if (json) await terminal.stream("\n]}\n");
}

/** Node's headers hold only Latin-1, where the router's runtime reads UTF-8. */
class Utf8Headers extends Headers {
  override append(name: string, value: string): void {
    super.append(name, Buffer.from(value).toString("latin1"));
  }

  override get(name: string): string | null {
    const value = super.get(name);
    return value && Buffer.from(value, "latin1").toString();
  }
}

function requestOf(url: string, { header = [], data, method, ip }: LocateInput): DescribedRequest {
  if (!/^https?:\/\//i.test(url) || !URL.canParse(url))
    throw new Failure("--url needs a whole URL, such as https://api.example.com/users/1");
  const headers = new Utf8Headers(ip ? { [CLIENT_IP_HEADER]: ip } : {});
  for (const text of header) {
    const [, name, value] = /^([^\s:]+):(.*)$/.exec(text) ?? [];
    if (!name) throw new Failure(`Write the header ${JSON.stringify(text)} as "Name: value".`);
    headers.append(name, value!);
  }
  const body = data === undefined ? undefined : Buffer.from(data);
  return {
    method: method?.toUpperCase() ?? (body ? "POST" : "GET"),
    address: parseAddress(Object.assign(new URL(url), { hash: "", username: "", password: "" }).href),
    headers,
    hasBody: body !== undefined,
    bodyUpTo: async (bytesMax) => (body && body.length <= bytesMax ? body : undefined),
  };
}

async function locateRequest(
  client: Client,
  request: DescribedRequest,
  expected: string | undefined,
  terminal: Terminal,
): Promise<void> {
  const { rings } = await client.call("GET /v1/rings");
  const claims = rings.flatMap(({ name, routes, keyless }) =>
    claimedRoutes({ routes, keyless }).map((route) => [route, { ring: name, route }] as const),
  );
  const match = new Routes(claims).match(request.address);
  if (!match)
    throw new Failure(
      "No ring has a route for that URL, so the router answers 404.",
      "List the routes with: ringway status",
    );
  if (expected !== undefined && match.ring !== expected) {
    throw new Failure(
      `That request goes to ring ${match.ring}, by its route ${match.route}, and not to ${expected}.`,
      "Leave out the ring to see where.",
    );
  }
  const local = await fetchRing(client, match.ring);
  const { version } = local.view;
  const found = await fateOf(local, request);
  const [placements, note] = typeof found === "string" ? [[], found] : [[found]];
  terminal.result({ ...match, version, placements, note }, () => [
    `Ring ${match.ring}, version ${version}, by its route ${match.route}`,
    ...(note ? [note] : placementLines(placements)),
  ]);
}

/** The request's place, or why it has none. */
async function fateOf(local: LocalRing, request: DescribedRequest): Promise<Placement | string> {
  const { rules } = local.view;
  const matches = (patterns: readonly string[] = []): boolean =>
    new Routes(patterns.map((pattern) => [pattern, true])).match(request.address) ?? false;
  if (rules.broadcast?.methods.includes(request.method) || matches(rules.broadcast?.routes)) {
    return "It is a broadcast: with the right token it goes to every shard.";
  }
  if (matches(rules.keyless)) return "The route is keyless, so it goes to any healthy shard.";
  const key = await compileKey(rules)(request);
  if (typeof key === "string") return locatorOf(local)(key, true);
  if (key) return `The router refuses it: ${key.code}.`;
  const fate = rules.onMissingKey === "spread" ? "it goes to any shard, by weight" : "the router answers 400";
  return `It has no key in ${rules.key.join(" or ")}, so ${fate}.`;
}
