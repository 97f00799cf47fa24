// nginx's variables, byte for byte, for rings that must keep its placement. docs/moving-in.md lists them.
import { rawByte } from "../hash/crc32.ts";
import { resolved } from "../path.ts";
import { clientIpOf } from "./ip.ts";
import type { Part, PartKind } from "./parts.ts";

/** nginx joins whatever its variables hold, so any of these may be empty while the key is not. */
export const NGINX_PARTS: Readonly<Record<string, PartKind>> = {
  "nginx-uri": variable("url", () => (source) => normalUri(source.address.target.split(/[?#]/, 1)[0]!)),
  "nginx-args": variable("url", () => (source) => source.address.query.slice(1)),
  "nginx-is-args": variable("url", () => (source) => (source.address.query.length > 1 ? "?" : "")),
  "nginx-scheme": variable("url", () => (source) => source.address.scheme),
  "nginx-binary-ip": variable(
    "headers",
    () => (source) => binaryIp(clientIpOf({ headers: source.headers, provenIp: source.provenIp }) ?? ""),
  ),
  "nginx-arg": variable("url", argument),
  "nginx-cookie": variable("headers", cookie),
  "nginx-header": variable("headers", (name) => (source) => source.headers.get(name) ?? ""),
};

function variable(reads: PartKind["reads"], compile: (name: string) => Part): PartKind {
  return { reads, compile, mayBeEmpty: true };
}

/** Decoded first, so `%2F` separates segments too; then slashes are merged and dot segments resolved. */
function normalUri(path: string): string {
  const decoded = path.includes("%") ? path.replace(/(?:%[\da-f]{2})+/gi, decodeEscapes) : path;
  return /\/[/.]/.test(decoded) ? resolved(decoded.split("/")).path : decoded;
}

function decodeEscapes(escapes: string): string {
  try {
    return decodeURIComponent(escapes);
  } catch {
    // Not UTF-8, which nginx does not mind.
    return escapes.replace(/%(..)/g, (_, digits) => rawByte(Number.parseInt(digits, 16)));
  }
}

/** 4 or 16 bytes. */
function binaryIp(ip: string): string {
  if (!ip.includes(":")) return ip.replace(/(\d+)\.?/g, (_, byte) => rawByte(byte & 255));
  const [head = [], tail = []] = ip.split("::").map((half) => half.match(/[\da-f]+/gi) ?? []);
  const groups = Array.from({ length: 8 }, (_, i) => head[i] ?? tail[i - 8 + tail.length] ?? "0");
  return groups
    .map((group) => rawByte((Number(`0x${group}`) >> 8) & 255) + rawByte(Number(`0x${group}`) & 255))
    .join("");
}

/** The first of that name in any letter case, not decoded. */
function argument(name: string): Part {
  const field = new RegExp(`(?:^\\?|&)${name}=([^&]*)`, "i");
  return ({ address }) => field.exec(address.query)?.[1] ?? "";
}

/** The first of that name in any letter case. A comma can come before one, but only a semicolon ends it. */
function cookie(name: string): Part {
  // After the name without an `=`, nginx drops one more character, even if it is a separator.
  const pairs = new RegExp(` *(?:${name} *(?:= *([^;]*)|.?))?[^;,]*[;,]?`, "giy");
  return ({ headers }) => {
    for (const [, value] of (headers.get("cookie") ?? "").matchAll(pairs))
      if (value !== undefined) return value;
    return "";
  };
}
