import type { Address } from "../address.ts";
import { hopHeaders } from "../hop.ts";
import { isLoose, loosePath, plainPath } from "../path.ts";
import { clientIpOf, type IpSource } from "./ip.ts";
import { type JsonBody, jsonKey } from "./json.ts";
import { NGINX_PARTS } from "./nginx.ts";
import { AMBIGUOUS, type Key, MALFORMED } from "./problems.ts";

export interface KeySource extends IpSource {
  readonly address: Address;
}

export type Part = (source: KeySource, body: JsonBody | undefined) => Key;

export interface PartKind {
  readonly reads: "url" | "headers" | "body";
  /** An empty value is part of the key, rather than a reason to try the next template. */
  readonly mayBeEmpty?: boolean;
  /** `strict` refuses what a shard might read in another way, since in a store that is another shard's key. */
  compile(argument: string, strict: boolean): Part;
}

/** A dot segment that the runtime has left alone, and that a lenient server would resolve. */
const HIDDEN_DOTS = /(?:\/|%2F|%5C)\.\.?(?:$|[/;]|%2F|%5C)/;
/** Cookies that end inside a quoted value, where some servers take `;` for no separator. */
const OPEN_QUOTE = /(?:^|[;\s])[^;=\s]*="(?:[^"\\]|\\.)*$/;
/** A cookie's value that some servers end sooner, at another cookie, or later, at a closing quote. */
const RUNS_ON = /\s[^\s"=]*=|^"[^"]*$/;

export const PARTS: Readonly<Record<string, PartKind>> = {
  host: { reads: "url", compile: () => (source) => source.address.host },
  subdomain: { reads: "url", compile: () => (source) => source.address.host.split(".", 1)[0] },
  path: { reads: "url", compile: whole("path") },
  uri: { reads: "url", compile: whole("target") },
  segment: { reads: "url", compile: segment },
  query: { reads: "url", compile: query },
  header: { reads: "headers", compile: header },
  cookie: { reads: "headers", compile: cookie },
  ip: { reads: "headers", compile: () => clientIpOf },
  json: { reads: "body", compile: json },
  ...NGINX_PARTS,
};

function whole(field: "path" | "target"): PartKind["compile"] {
  return (_, strict) =>
    ({ address }) =>
      strict && isLoose(address.path) && HIDDEN_DOTS.test(plainPath(address.path))
        ? AMBIGUOUS
        : address[field];
}

function segment(position: string, strict: boolean): Part {
  const count = Number(position);
  return ({ address: { path } }) => {
    if (strict && isLoose(path) && mayShift(path, count)) return AMBIGUOUS;
    let start = 1;
    for (let i = 1; i < count && start > 0; i++) start = path.indexOf("/", start) + 1;
    if (start === 0) return undefined;
    const end = path.indexOf("/", start);
    const text = end < 0 ? path.slice(start) : path.slice(start, end);
    return percentDecoded(text) ?? (strict ? MALFORMED : text);
  };
}

/** Whether a lenient server finds something else at that position. The key itself may hold `%2F` or `;`. */
function mayShift(path: string, position: number): boolean {
  const segments = plainPath(path).split("/").slice(1);
  const before = segments.slice(0, position - 1);
  const [key = "", ...after] = segments.slice(position - 1);
  if (key === "") return Boolean(loosePath(path)?.split("/")[position]);
  return (
    before.some((text) => /^(?:;|$)|%2F|%5C/.test(text)) ||
    HIDDEN_DOTS.test(`/${[...before, key].join("/")}`) ||
    loosePath(`/${after.join("/")}`) === undefined
  );
}

function query(name: string, strict: boolean): Part {
  const read = formReader(name, strict);
  return ({ address }) => read(address.query.slice(1));
}

function formReader(name: string, strict: boolean): (form: string) => Key {
  const start = looseName(name);
  const isRival = (text: string): boolean =>
    looseName(formDecoded(text.split("=", 1)[0]!) ?? "").startsWith(start);
  return (form) => {
    let found: string | undefined;
    for (const field of form.split("&")) {
      const equals = field.indexOf("=");
      const isKey = formDecoded(equals < 0 ? field : field.slice(0, equals)) === name;
      // Some servers split at `;` too.
      const others = strict ? field.split(";").slice(isKey ? 1 : 0) : [];
      if (others.some(isRival)) return AMBIGUOUS;
      if (!isKey) continue;
      const text = equals < 0 ? "" : field.slice(equals + 1);
      const value = formDecoded(text);
      if (!strict) return value ?? text;
      if (value === undefined) return MALFORMED;
      if (found !== undefined && found !== value) return AMBIGUOUS;
      found = value;
    }
    return found;
  };
}

/**
 * A field's name as lenient servers read it: in any letter case, `[t]` as `t`, up to a NUL, without spaces in front,
 * and with `_` for a dot or a space. It ends in `[`, since they also take `t[]` for `t`.
 */
function looseName(name: string): string {
  return `${name.replace(/^ *(?:\[([^\]]*)\])?|\0.*/gs, "$1").replace(/[ .]/g, "_")}[`.toLowerCase();
}

function header(name: string, strict: boolean): Part {
  if (!strict) return ({ headers }) => headers.get(name) ?? undefined;
  const lowered = name.toLowerCase();
  // CGI, and so PHP, Rack and WSGI, read `x_tenant` and `x-tenant` as one header.
  const twins = [lowered.replaceAll("-", "_"), lowered.replaceAll("_", "-")].filter(
    (twin) => twin !== lowered,
  );
  return ({ headers }) => {
    const value = headers.get(name) ?? undefined;
    if (twins.some((twin) => (headers.get(twin) ?? value) !== value)) return AMBIGUOUS;
    // A header that `Connection` names does not reach the shard.
    return value && hopHeaders(headers).includes(lowered) ? AMBIGUOUS : value;
  };
}

function cookie(name: string, strict: boolean): Part {
  return ({ headers }) => {
    const cookies = headers.get("cookie") ?? "";
    let found: string | undefined;
    // Searching for the name skips over large cookies that are not the key.
    for (let at = cookies.indexOf(name); at >= 0; ) {
      const semicolon = cookies.indexOf(";", at);
      const pair = cookies.slice(cookies.lastIndexOf(";", at) + 1, semicolon < 0 ? undefined : semicolon);
      if (strict && hidesCookie(pair, name)) return AMBIGUOUS;
      const equals = pair.indexOf("=");
      if (equals > 0 && pair.slice(0, equals).trim() === name) {
        const value = pair.slice(equals + 1).trim();
        if (!strict) return value;
        const isUnclear = found === undefined ? OPEN_QUOTE.test(cookies.slice(0, at)) : found !== value;
        if (isUnclear || RUNS_ON.test(value)) return AMBIGUOUS;
        found = value;
      }
      at = semicolon < 0 ? -1 : cookies.indexOf(name, semicolon);
    }
    return found;
  };
}

/** The runtime joins two `Cookie` lines with a comma. Some servers take that for a separator, and some a space. */
function hidesCookie(pair: string, name: string): boolean {
  const beforeEquals = pair.trim().split("=").slice(0, -1);
  return beforeEquals.some((text) => text.trimEnd().split(/[,\s]/).slice(1).pop() === name);
}

/** `pointer` is as in RFC 6901. */
function json(pointer: string, strict: boolean): Part {
  const names = pointer
    .split("/")
    .slice(1)
    .map((name) => name.replaceAll("~1", "/").replaceAll("~0", "~"));
  const readForm = formReader(names[0]!, true);
  return ({ headers }, body) => {
    if (!body) return undefined;
    // A shard that goes by the type finds its key in a form. The type alone proves nothing: `curl -d` sends JSON so.
    const type = strict ? (headers.get("content-type") ?? "") : "";
    const isInForm = /multipart/i.test(type)
      ? body.text.includes(`; name="${names[0]}"`)
      : /urlencoded/i.test(type) && readForm(body.text) !== undefined;
    return isInForm ? AMBIGUOUS : jsonKey(body, names, strict);
  };
}

function formDecoded(text: string): string | undefined {
  return percentDecoded(text.includes("+") ? text.replaceAll("+", " ") : text);
}

function percentDecoded(text: string): string | undefined {
  try {
    return text.includes("%") ? decodeURIComponent(text) : text;
  } catch {
    return undefined;
  }
}
