import type { Address } from "../address.ts";
import { NGINX_PARTS } from "./nginx.ts";

/** A request from which no key can safely be taken. */
export interface KeyProblem {
  readonly code: "ambiguous_key" | "malformed_key" | "key_too_long";
}

/** `undefined` when the key is missing. */
export type Key = string | undefined | KeyProblem;

export interface KeySource {
  readonly address: Address;
  readonly headers: Headers;
  /** The client's address where no Cloudflare stands in front to name it. */
  readonly localIp?: string;
}

export type Part = (source: KeySource, json: unknown) => Key;

export interface PartKind {
  readonly reads: "url" | "headers" | "body";
  /** What follows the colon, for a part that takes something. */
  readonly argument?: { readonly pattern: RegExp; readonly example: string };
  /** An empty value is part of the key, rather than a reason to try the next template. */
  readonly mayBeEmpty?: boolean;
  /** `strict` refuses what a shard might read in another way, since in a store that is another shard's key. */
  compile(argument: string, strict: boolean): Part;
}

export const CLIENT_IP_HEADER = "cf-connecting-ip";

const MALFORMED: KeyProblem = { code: "malformed_key" };
const AMBIGUOUS: KeyProblem = { code: "ambiguous_key" };

const TOKEN = /^[\w!#$%&'*+.^`|~-]+$/;
const NAME = /^.+$/s;

export const PARTS: Readonly<Record<string, PartKind>> = {
  host: { reads: "url", compile: () => (source) => source.address.host },
  subdomain: { reads: "url", compile: () => (source) => source.address.host.split(".", 1)[0] },
  path: { reads: "url", compile: () => (source) => source.address.path },
  uri: { reads: "url", compile: () => (source) => source.address.target },
  segment: { reads: "url", argument: { pattern: /^[1-9]\d{0,3}$/, example: "1" }, compile: segment },
  query: { reads: "url", argument: { pattern: NAME, example: "tenant" }, compile: query },
  header: { reads: "headers", argument: { pattern: TOKEN, example: "x-tenant" }, compile: header },
  cookie: { reads: "headers", argument: { pattern: TOKEN, example: "session" }, compile: cookie },
  ip: { reads: "headers", compile: () => (source) => source.headers.get(CLIENT_IP_HEADER) ?? source.localIp },
  json: { reads: "body", argument: { pattern: /^\/(?:[^~]|~[01])*$/, example: "/user/id" }, compile: json },
  ...NGINX_PARTS,
};

function segment(position: string, strict: boolean): Part {
  const count = Number(position);
  return ({ address: { path } }) => {
    let start = 1;
    for (let i = 1; i < count && start > 0; i++) start = path.indexOf("/", start) + 1;
    if (start === 0) return undefined;
    const end = path.indexOf("/", start);
    const text = end < 0 ? path.slice(start) : path.slice(start, end);
    return percentDecoded(text) ?? (strict ? MALFORMED : text);
  };
}

function query(name: string, strict: boolean): Part {
  return ({ address }) => {
    let found: string | undefined;
    for (const field of address.query.slice(1).split("&")) {
      const equals = field.indexOf("=");
      if (formDecoded(equals < 0 ? field : field.slice(0, equals)) !== name) continue;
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

function header(name: string): Part {
  return ({ headers }) => headers.get(name) ?? undefined;
}

function cookie(name: string, strict: boolean): Part {
  return ({ headers }) => {
    const cookies = headers.get("cookie") ?? "";
    let found: string | undefined;
    // Searching for the name skips over large cookies that are not the key.
    for (let at = cookies.indexOf(name); at >= 0; ) {
      const semicolon = cookies.indexOf(";", at);
      const pair = cookies.slice(cookies.lastIndexOf(";", at) + 1, semicolon < 0 ? undefined : semicolon);
      const equals = pair.indexOf("=");
      if (equals > 0 && pair.slice(0, equals).trim() === name) {
        const value = pair.slice(equals + 1).trim();
        if (!strict) return value;
        if (found !== undefined && found !== value) return AMBIGUOUS;
        found = value;
      }
      at = semicolon < 0 ? -1 : cookies.indexOf(name, semicolon);
    }
    return found;
  };
}

/** RFC 6901. */
function json(pointer: string): Part {
  const names = pointer
    .split("/")
    .slice(1)
    .map((name) => name.replaceAll("~1", "/").replaceAll("~0", "~"));
  return (_, document) => {
    let value = document;
    for (const name of names) {
      if (typeof value !== "object" || !Object.prototype.propertyIsEnumerable.call(value ?? {}, name)) return;
      value = (value as Record<string, unknown>)[name];
    }
    // Parsing rounds any other number, which would make it another key.
    return typeof value === "string" || Number.isSafeInteger(value) ? String(value) : undefined;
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
