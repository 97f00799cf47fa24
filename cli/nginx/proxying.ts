// How the rest of a config sends requests to an upstream.
import { type Directive, enclosing } from "./directive.ts";
import type { Findings } from "./findings.ts";

export interface Proxying {
  readonly passes: readonly Directive[];
  readonly scheme: string;
  readonly basePath: string;
}

const TARGET = /^(?:(\w+):\/\/)?([^/$]*)(.*)$/s;
/** What follows the upstream's name when the request's own URL is passed on. */
const SAME_URL = /^(|\$request_uri|\$uri\$is_args\$args)$/;

export function proxyingTo(upstream: Directive, all: readonly Directive[], findings: Findings): Proxying {
  const name = upstream.args[0]!.toLowerCase();
  const passes: Directive[] = [];
  let first: Omit<Proxying, "passes"> | undefined;
  for (const pass of all.filter((directive) => directive.name.endsWith("_pass"))) {
    const [, scheme = "", host = "", path = ""] = TARGET.exec(pass.args[0] ?? "")!;
    if (host.toLowerCase() !== name || enclosing(pass, "stream")) continue;
    if (pass.name !== "proxy_pass") {
      findings.refuse(pass, `${pass.name} does not speak HTTP, and Ringway speaks nothing else`);
      continue;
    }
    const target = { scheme: scheme.toLowerCase(), basePath: basePathOf(pass, path, findings) };
    first ??= target;
    if (target.scheme !== first.scheme || target.basePath !== first.basePath) {
      findings.refuse(
        pass,
        `proxy_pass has another scheme or path than on line ${passes[0]!.line}, and a shard has one URL`,
      );
    }
    passes.push(pass);
  }
  if (!first)
    findings.note(upstream, "no proxy_pass names this upstream, so its servers are taken to speak http");
  return { passes, scheme: "http", basePath: "", ...first };
}

/** nginx puts `path` in place of the location's prefix. Ringway can only put something before the whole path. */
function basePathOf(pass: Directive, path: string, findings: Findings): string {
  if (SAME_URL.test(path)) return "";
  const prefix = enclosing(pass, "location")?.args.at(-1) ?? "/";
  if (path.endsWith(prefix) && !path.includes("$")) return path.slice(0, path.length - prefix.length);
  findings.refuse(pass, `proxy_pass replaces ${prefix} with ${path}, and Ringway passes paths on unchanged`);
  return "";
}
