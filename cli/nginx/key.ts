// The argument of `hash`, as a key template that gives the same bytes.
import { type Directive, descendants, enclosing } from "./directive.ts";
import type { Findings } from "./findings.ts";

const PARTS = new Map([
  ["request_uri", "{uri}"],
  ["uri", "{nginx-uri}"],
  ["document_uri", "{nginx-uri}"],
  ["args", "{nginx-args}"],
  ["query_string", "{nginx-args}"],
  ["is_args", "{nginx-is-args}"],
  ["scheme", "{nginx-scheme}"],
  ["host", "{host}"],
  ["remote_addr", "{ip}"],
  ["binary_remote_addr", "{nginx-binary-ip}"],
]);

/** Cloudflare sets or drops these before a Worker sees the request. */
const ALTERED_HEADER = /^http_(accept_encoding|connection|keep_alive|te|x_forwarded_(for|proto)|x_real_ip)$/;

export interface KeyContext {
  readonly hash: Directive;
  /** Each `proxy_pass` to the upstream. */
  readonly passes: readonly Directive[];
  readonly all: readonly Directive[];
  readonly findings: Findings;
}

export function keyTemplate(context: KeyContext): string {
  const { hash, findings } = context;
  return hash.args[0]!.replace(/\$(?:\{(\w+)\}|(\w+))|[${}]/g, (text, braced?: string, bare?: string) => {
    const variable = (braced ?? bare)?.toLowerCase();
    const part = variable && partFor(variable, context);
    if (variable) refuseChanges(variable, part ?? "", context);
    if (!part) findings.refuse(hash, `no key part gives the same bytes as ${variable ? text : `"${text}"`}`);
    return part ?? "";
  });
}

function partFor(variable: string, { passes }: KeyContext): string | undefined {
  const [, family, name] = /^(arg|cookie|http)_(\w+)$/.exec(variable) ?? [];
  if (family === "http") {
    return ALTERED_HEADER.test(variable) ? undefined : `{nginx-header:${name!.replaceAll("_", "-")}}`;
  }
  if (family) return `{nginx-${family}:${name}}`;
  if (variable === "proxy_host") return theOnly(passes.map((pass) => pass.args[0]!.split(/[/$]/)[2]));
  if (variable === "server_name") return theOnly(passes.map(serverName));
  return PARTS.get(variable);
}

function serverName(pass: Directive): string | undefined {
  const name = enclosing(pass, "server")?.block?.find((each) => each.name === "server_name")?.args[0];
  return name && /^[\w*][\w.*-]*$/.test(name) ? name.toLowerCase() : undefined;
}

function theOnly(values: readonly (string | undefined)[]): string | undefined {
  return new Set(values).size === 1 ? values[0] : undefined;
}

/** nginx hashes what a variable holds once these directives have run, which a router cannot know. */
function refuseChanges(variable: string, part: string, { passes, all, findings }: KeyContext): void {
  const servers = new Set(passes.map((pass) => enclosing(pass, "server")));
  const readsPath = part === "{nginx-uri}";
  const readsQuery = /^\{nginx-(is-)?arg/.test(part);
  const inServers = descendants([...servers].filter((server) => server !== undefined));
  for (const directive of [...inServers, ...all.filter((each) => !enclosing(each, "server"))]) {
    const { name, args } = directive;
    const newUrl = internalUrl(directive, passes);
    const changes =
      (/^(set|map|geo|split_clients|\w+_set|set_by_lua\w*)$/.test(name) &&
        assigned(directive) === `$${variable}`) ||
      (readsPath && (newUrl !== undefined || (name === "merge_slashes" && args[0] === "off"))) ||
      (readsQuery && newUrl !== undefined && (newUrl.includes("?") || name === "try_files")) ||
      (readsQuery && name === "set" && args[0] === "$args") ||
      (/^http_.*_/.test(variable) && name === "underscores_in_headers" && args[0] === "on");
    if (changes)
      findings.refuse(directive, `${name} decides what $${variable} holds, and the key is made from it`);
  }
}

function assigned({ args, block }: Directive): string | undefined {
  return (block ? args.at(-1) : args[0])?.toLowerCase();
}

/** The URL with which a directive may send a request on to one of `passes`. */
function internalUrl(directive: Directive, passes: readonly Directive[]): string | undefined {
  const { name, args } = directive;
  if (name === "try_files") return args.at(-1)?.startsWith("/") ? args.at(-1) : undefined;
  const [, url = "", flag] = args;
  if (name !== "rewrite" || flag === "redirect" || flag === "permanent") return undefined;
  if (/^(https?:\/\/|\$scheme)/.test(url)) return undefined;
  const location = enclosing(directive, "location");
  const staysElsewhere =
    flag === "break" && location && passes.every((pass) => enclosing(pass, "location") !== location);
  return staysElsewhere ? undefined : url;
}
