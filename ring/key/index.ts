// Key templates: literal text and `{part}`s. docs/routing.md lists the parts.
import { parseAddress } from "../address.ts";
import { KEY_BYTES_MAX } from "../limits.ts";
import type { Rules } from "../spec.ts";
import { type JsonBody, parseJson } from "./json.ts";
import { type KeySource, PARTS, type Part, type PartKind } from "./parts.ts";
import { type Key, MALFORMED, UNREADABLE } from "./problems.ts";

export { CLIENT_IP_HEADER } from "./ip.ts";
export type { Key, KeyProblem } from "./problems.ts";

export interface KeyedRequest extends KeySource {
  readonly hasBody?: boolean;
  /** The whole body, or `undefined` if there is none or it is longer than `bytesMax`. */
  bodyUpTo(bytesMax: number): Promise<Uint8Array | undefined>;
}

/** Answers at once, unless it comes to a template that needs the body. */
export type KeyReader = (request: KeyedRequest) => Key | Promise<Key>;

type KeyRules = Pick<Rules, "key" | "mode" | "keyBodyBytes">;

const encoder = new TextEncoder();
export const PART = /\{([^{}:]*)(?::([^{}]*))?\}/g;

export function readsUrlOnly(template: string): boolean {
  return sourcesOf(template).every((source) => source === "url");
}

/** The names of the headers that it reads whole. */
export function headersIn(template: string): string[] {
  return [...template.matchAll(PART)].flatMap(([, name, argument]) =>
    name!.endsWith("header") ? argument! : [],
  );
}

export function sourcesOf(template: string): PartKind["reads"][] {
  return Array.from(template.matchAll(PART), ([, name]) => PARTS[name!]!.reads);
}

function compileParts(template: string, strict: boolean): Part[] {
  const parts: Part[] = [];
  // Literal text, a part's name and its argument come in turn.
  const pieces = template.split(PART);
  for (let i = 0; i < pieces.length; i += 3) {
    const [literal, name, argument = ""] = pieces.slice(i);
    if (literal) parts.push(() => literal);
    if (name === undefined) break;
    const { compile, mayBeEmpty, reads } = PARTS[name]!;
    const part = compile(argument, strict);
    // U+FFFD stands for bytes that are not UTF-8. The shard gets those as they were sent, except in the URL.
    const checksBytes = strict && reads !== "url";
    parts.push((source, json) => {
      const value = part(source, json);
      if (checksBytes && typeof value === "string" && value.includes("\ufffd")) return MALFORMED;
      return mayBeEmpty ? value : value || undefined;
    });
  }
  return parts;
}

function compileTemplate(template: string, strict: boolean): Part {
  const parts = compileParts(template, strict);
  return (source, json) => {
    let key = "";
    for (const part of parts) {
      const value = part(source, json);
      if (typeof value !== "string") return value;
      key += value;
    }
    return checkedKey(key);
  };
}

export function checkedKey(key: string): Key {
  // A UTF-16 unit is at most three bytes, so short keys need no encoding.
  if (key.length * 3 <= KEY_BYTES_MAX || encoder.encode(key).length <= KEY_BYTES_MAX) return key || undefined;
  return { code: "key_too_long" };
}

function firstKey(templates: readonly Part[], source: KeySource, json?: JsonBody): Key {
  for (const template of templates) {
    const key = template(source, json);
    if (key !== undefined) return key;
  }
  return undefined;
}

export function compileKey({ key, mode, keyBodyBytes }: KeyRules): KeyReader {
  const beforeBody = key.map((template) => compileTemplate(template, mode === "store"));
  const firstWithBody = key.findIndex((template) => sourcesOf(template).includes("body"));
  if (firstWithBody < 0) return (request) => firstKey(beforeBody, request);
  const withBody = beforeBody.splice(firstWithBody);
  async function keyWithBody(request: KeyedRequest): Promise<Key> {
    const body = await request.bodyUpTo(keyBodyBytes);
    const { headers } = request;
    const isEncoded =
      !/^(?:identity)?$/i.test(headers.get("content-encoding") ?? "") ||
      /charset="?utf-?[137]/i.test(headers.get("content-type") ?? "");
    const isUnread = body ? isEncoded && body.length > 0 : request.hasBody;
    // The shard will read the body that the router could not, so in a store its key is not just absent.
    return mode === "store" && isUnread ? UNREADABLE : firstKey(withBody, request, body && parseJson(body));
  }
  return (request) => firstKey(beforeBody, request) ?? keyWithBody(request);
}

/** The key that a router would read. Uses up the request's body. */
export async function keyOf(rules: KeyRules, request: Request): Promise<Key> {
  return compileKey(rules)({
    address: parseAddress(request.url),
    headers: request.headers,
    hasBody: request.body !== null,
    async bodyUpTo(bytesMax) {
      const body = new Uint8Array(await request.arrayBuffer());
      return body.length <= bytesMax ? body : undefined;
    },
  });
}
