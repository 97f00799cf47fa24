// An upstream's `server` lines, as shards.
import { isIP } from "node:net";
import type { Shard } from "../../ring/spec.ts";
import type { Directive } from "./directive.ts";
import type { Findings } from "./findings.ts";
import type { Proxying } from "./proxying.ts";

/** Leaves room for a number that tells two ids apart. */
const ID_LENGTH_MAX = 120;

export interface ServerContext {
  readonly proxying: Proxying;
  /** A server's address → the URL at which a Worker can reach it. */
  readonly urls: ReadonlyMap<string, string>;
  readonly consistent: boolean;
  readonly findings: Findings;
}

export function shardsOf(servers: readonly Directive[], context: ServerContext): Shard[] {
  const ids = new Set<string>();
  return servers.map((server): Shard => {
    const [label = ""] = server.args;
    const stem = label
      .replace(/[^\w.]+/g, "-")
      .replace(/^-|-$/g, "")
      .slice(0, ID_LENGTH_MAX);
    let id = stem;
    for (let n = 2; ids.has(id); n++) id = `${stem}-${n}`;
    ids.add(id);
    return { id, url: urlOf(server, context), label, ...parametersOf(server, context.findings) };
  });
}

function urlOf(server: Directive, { proxying, urls, consistent, findings }: ServerContext): string {
  const [address = ""] = server.args;
  const option = `--url '${address}=https://HOST'`;
  const isSocket = /^unix:/i.test(address);
  const host = address.replace(/:\d+$/, "");
  const isAddress = isIP(host.replace(/^\[|\]$/g, "")) !== 0;
  if (!consistent && !isSocket && !isAddress) {
    findings.note(
      server,
      `nginx counts ${host} once for each of its addresses; if it has several, list them instead`,
    );
  }
  const given = urls.get(address);
  if (given !== undefined) return given;
  if (isSocket) findings.refuse(server, `a Worker cannot reach ${address}; give it a URL with ${option}`);
  if (isAddress) {
    findings.note(
      server,
      `a deployed Worker cannot fetch an IP address; give it a URL with ${option}, or edit "url" and keep "label"`,
    );
  }
  // In an upstream block the default port is 80, whatever the scheme.
  const port = host === address && proxying.scheme === "https" ? ":80" : "";
  return `${proxying.scheme}://${address}${port}${proxying.basePath}`;
}

function parametersOf(server: Directive, findings: Findings): Pick<Shard, "weight" | "down"> {
  let weight = 1;
  let down = false;
  for (const parameter of server.args.slice(1)) {
    if (/^weight=0*[1-9]\d*$/.test(parameter)) weight = Number(parameter.slice("weight=".length));
    else if (parameter === "down") down = true;
    else if (/^(max_fails|fail_timeout)=/.test(parameter)) {
      findings.note(
        server.parent!,
        'max_fails and fail_timeout are left out; see "retry" and "health" in the spec',
      );
    } else if (parameter !== "max_conns=0") {
      findings.refuse(server, `the server parameter "${parameter}" cannot be carried over`);
    }
  }
  return down ? { weight, down } : { weight };
}
