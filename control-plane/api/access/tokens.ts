import { bytesToHex, randomBytes } from "@noble/hashes/utils";
import { sameDigest, sha256Hex } from "../../../ring/digest.ts";
import type { Plane } from "../../core/plane.ts";
import { Problem } from "../../core/problem.ts";
import { iso } from "../../core/time.ts";
import type { Token } from "../contract/admin.ts";

const PREFIX = "token/";
const TOKENS_MAX = 1_000;
const ROOT: Token = { id: "root", name: "root", scope: "admin", createdAt: iso(0) };

interface StoredToken {
  readonly token: Token;
  readonly sha256: string;
}

/** Compares digests, so that the time taken says nothing about the secret. */
export async function authenticate(plane: Plane, request: Request): Promise<Token> {
  const secret = /^Bearer +(.+)$/i.exec(request.headers.get("authorization") ?? "")?.[1];
  if (secret === undefined) throw new Problem("unauthorized", "Send the header Authorization: Bearer TOKEN.");
  const [given, root] = await Promise.all([sha256Hex(secret), sha256Hex(plane.env.RINGWAY_TOKEN ?? "")]);
  if (sameDigest(given, root)) return ROOT;

  const id = /^rw_([0-9a-f]{16})_/.exec(secret)?.[1];
  const stored = id === undefined ? undefined : plane.storage.kv.get<StoredToken>(PREFIX + id);
  if (!stored || !sameDigest(given, stored.sha256))
    throw new Problem("unauthorized", "The token is unknown or revoked.");
  const { expiresAt } = stored.token;
  if (expiresAt && Date.parse(expiresAt) <= plane.now())
    throw new Problem("unauthorized", `The token expired at ${expiresAt}.`);
  return stored.token;
}

export function listTokens(plane: Plane): Token[] {
  return [...plane.storage.kv.list<StoredToken>({ prefix: PREFIX })].map(([, stored]) => stored.token);
}

export async function mintToken(
  plane: Plane,
  fields: Omit<Token, "id" | "createdAt">,
): Promise<StoredToken & { secret: string }> {
  const id = bytesToHex(randomBytes(8));
  const secret = `rw_${id}_${bytesToHex(randomBytes(32))}`;
  return {
    token: { id, ...fields, createdAt: iso(plane.now()) },
    secret,
    sha256: await sha256Hex(secret),
  };
}

export function storeToken(plane: Plane, { token, sha256 }: StoredToken): void {
  if (listTokens(plane).length >= TOKENS_MAX)
    throw new Problem("limit_exceeded", "The limit is 1,000 tokens. Revoke some first.");
  plane.storage.kv.put(PREFIX + token.id, { token, sha256 } satisfies StoredToken);
}

export function requireToken(plane: Plane, id: string): Token {
  const stored = plane.storage.kv.get<StoredToken>(PREFIX + id);
  if (!stored) throw new Problem("token_not_found", `There is no token with the id "${id}".`);
  return stored.token;
}

export function revokeToken(plane: Plane, id: string): void {
  plane.storage.kv.delete(PREFIX + id);
}
