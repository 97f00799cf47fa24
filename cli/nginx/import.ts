import { resolveSpec } from "../../ring/build/spec/resolve.ts";
import { parseSpec, type SpecInput } from "../../ring/build/spec/schema.ts";
import { SpecError } from "../../ring/build/spec-error.ts";
import { type Directive, descendants, enclosing, ImportError, remark } from "./directive.ts";
import { Findings } from "./findings.ts";
import { keyTemplate } from "./key.ts";
import { parseConfig } from "./parse.ts";
import { proxyingTo } from "./proxying.ts";
import { shardsOf } from "./servers.ts";

/** Directives of an upstream that have no say in where a key goes. */
const HARMLESS = /^(zone|keepalive\w*|resolver\w*)$/;

export interface ImportOptions {
  readonly upstream?: string;
  readonly urls?: ReadonlyMap<string, string>;
}

export interface Imported {
  readonly spec: SpecInput;
  readonly notes: string[];
}

/** One upstream of a config, as a spec that sends every key to the same server. Throws `ImportError`. */
export function importNginx(
  file: string,
  { upstream: name, urls = new Map() }: ImportOptions = {},
): Imported {
  const all = descendants(parseConfig(file));
  const upstream = chooseUpstream(file, all, name);
  const findings = new Findings();
  const { hash, servers } = partsOf(upstream, findings);
  const addresses = new Set(servers.map((server) => server.args[0]));
  for (const address of urls.keys()) {
    if (!addresses.has(address))
      findings.refuse(upstream, `--url names ${address}, which is not a server here`);
  }

  const consistent = hash.args[1] === "consistent";
  const proxying = proxyingTo(upstream, all, findings);
  const spec: SpecInput = {
    mode: "cache",
    placement: consistent ? "nginx" : "nginx-modulo",
    key: [keyTemplate({ hash, passes: proxying.passes, all, findings })],
    shards: shardsOf(servers, { proxying, urls, consistent, findings }),
  };
  findings.throwIfRefused();
  try {
    resolveSpec(parseSpec(spec), undefined, () => "0");
  } catch (error) {
    if (!(error instanceof SpecError)) throw error;
    for (const { pointer, detail } of error.errors) {
      const [, field, index] = pointer.split("/");
      findings.refuse(field === "key" ? hash : (servers[Number(index)] ?? upstream), detail);
    }
  }
  findings.throwIfRefused();
  return { spec, notes: [...findings.notes] };
}

function chooseUpstream(file: string, all: readonly Directive[], name: string | undefined): Directive {
  const upstreams = all.filter((each) => each.name === "upstream" && each.block && each.args.length === 1);
  const named = upstreams.filter(
    (each) => name === undefined || each.args[0]!.toLowerCase() === name.toLowerCase(),
  );
  const [chosen, other] = named.length > 1 ? named.filter((each) => !enclosing(each, "stream")) : named;
  if (chosen && !other) {
    if (!enclosing(chosen, "stream")) return chosen;
    throw new ImportError(remark(chosen, "this upstream is in a stream block, and Ringway routes only HTTP"));
  }
  if (upstreams.length === 0) throw new ImportError(`${file} has no upstream block`);
  if (other && name !== undefined) throw new ImportError(remark(other, `upstream ${name} is defined twice`));
  const problem = name === undefined ? "has several upstreams" : `has no upstream "${name}"`;
  const names = upstreams.map((each) => each.args[0]).join(", ");
  throw new ImportError(`${file} ${problem}; choose one of these with --upstream: ${names}`);
}

function partsOf(upstream: Directive, findings: Findings): { hash: Directive; servers: Directive[] } {
  const servers: Directive[] = [];
  let hash: Directive | undefined;
  for (const directive of upstream.block!) {
    const { name, args } = directive;
    if (name === "server" && args.length > 0) servers.push(directive);
    else if (name === "hash" && args[0] && ["", "consistent"].includes(args.slice(1).join(" ")))
      hash = directive;
    else if (!HARMLESS.test(name)) {
      findings.refuse(
        directive,
        `"${[name, ...args].join(" ")}" cannot be carried over; only "hash KEY [consistent]" and servers can`,
      );
    }
  }
  if (!hash) {
    findings.refuse(upstream, `upstream ${upstream.args[0]} has no "hash" directive`);
    findings.throwIfRefused();
  }
  return { hash: hash!, servers };
}
