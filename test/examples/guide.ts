// Follows a page of docs/guides/ on workerd, running the page's own commands and code.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { request } from "undici";
import { ringway } from "../cli/run.ts";
import { startStack, TOKEN, until } from "../support/stack.ts";

/** Stands in for DNS: a name's first label picks a server on loopback, and no other host is reached. */
const INTERNET = `export default {
  fetch(request, { SERVERS }) {
    const { hostname, pathname, search } = new URL(request.url);
    const server = SERVERS[hostname.split(".")[0]];
    return server ? fetch(server + pathname + search, request) : new Response(null, { status: 530 });
  },
};`;

const CURL_OPTIONS = {
  X: { type: "string", short: "X" },
  H: { type: "string", short: "H", multiple: true },
  d: { type: "string", short: "d" },
} as const;

type Edits = Record<string, string>;
export type Guide = Awaited<ReturnType<typeof followGuide>>;

/** The first block of that language under a heading. */
export function blockOf(name: string, heading: string, language: string, edits: Edits = {}) {
  const page = readFileSync(`docs/guides/${name}.md`, "utf8");
  const section = page.split(/^## /m).find((text) => text.startsWith(`${heading}\n`));
  let block = section?.split(`\`\`\`${language}\n`)[1]?.split("```")[0];
  assert.ok(block, `${name} has no ${language} block under "${heading}"`);
  for (const [from, to] of Object.entries(edits)) {
    assert.ok(block.includes(from), `"${heading}" no longer has ${from}`);
    block = block.replaceAll(from, to);
  }
  return block;
}

/** As much of a shell as the guides use: quotes and variables. */
function wordsOf(line: string, env: Edits) {
  return Array.from(line.matchAll(/'([^']*)'|"((?:\\.|[^"])*)"|\S+/g), ([word, single, double]) => {
    const expand = (_: string, name: string) => env[name] ?? assert.fail(`$${name} is not set`);
    return single ?? (double ?? word).replace(/\$(\w+)/g, expand).replaceAll('\\"', '"');
  });
}

export async function followGuide(name: string, servers: { id: string; url: string }[], secret?: string) {
  const stack = await startStack({
    secret,
    adjust: (...both) => [
      ...both.map((worker) => ({ ...worker, outboundService: "internet" })),
      {
        name: "internet",
        modules: true,
        script: INTERNET,
        compatibilityDate: both[0].compatibilityDate,
        stripCfConnectingIp: false,
        bindings: { SERVERS: Object.fromEntries(servers.map(({ id, url }) => [id, url])) },
      },
    ],
  });

  /** Any host but the control plane's is the router. */
  async function send(url: string, method = "GET", body?: string, headers: Edits = {}) {
    const { origin, host, pathname, search } = new URL(url);
    const to = origin === stack.adminUrl ? origin : stack.routerUrl;
    return request(to + pathname + search, { method, body, headers: { ...headers, host } });
  }

  async function visit(...what: Parameters<typeof send>) {
    const { statusCode: status, headers, body } = await send(...what);
    return { status, headers, shard: headers["x-shard"] as string | undefined, text: await body.text() };
  }

  /** Runs a section's commands, and gives the last one's output. A `ringway` command must succeed. */
  async function run(heading: string, variables: Edits = {}, edits: Edits = {}) {
    const env = { RINGWAY_URL: stack.adminUrl, RINGWAY_TOKEN: TOKEN, ...variables };
    let output: Partial<Awaited<ReturnType<typeof visit>>> & { text: string } = { text: "" };
    for (const line of blockOf(name, heading, "sh", edits).replaceAll("\\\n", "").trim().split("\n")) {
      const [command, ...args] = wordsOf(line, env);
      if (command === "curl") {
        const { values, positionals } = parseArgs({ args, options: CURL_OPTIONS, allowPositionals: true });
        const headers = Object.fromEntries((values.H ?? []).map((header) => header.split(": ")));
        output = await visit(positionals[0]!, values.X ?? (values.d ? "POST" : "GET"), values.d, headers);
      } else {
        assert.equal(command, "ringway");
        const { code, stdout, stderr } = await ringway(args, { env });
        assert.equal(code, 0, `${line}\n${stderr}`);
        output = { text: stdout };
      }
    }
    return output;
  }

  /** Waits until the router sends `url` to a shard by the ring's present version. */
  async function routed(ring: string, url: string, headers?: Edits) {
    const { version } = (await stack.admin("GET", `/v1/rings/${ring}`)).body;
    await until(`the router has version ${version}`, async () =>
      (await visit(url, "GET", undefined, headers)).headers["x-route"]?.includes(`version=${version},`),
    );
  }

  return { stack, run, send, visit, routed };
}
