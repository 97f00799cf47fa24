import type { Shard } from "../../../ring/spec.ts";
import { Problem } from "../../core/problem.ts";
import type { Token } from "../contract/admin.ts";
import type { Operation, Scope } from "../contract/operation.ts";

const ALLOWS: Record<Scope, readonly Scope[]> = {
  read: ["read"],
  register: ["register"],
  write: ["read", "register", "write"],
  admin: ["read", "register", "write", "admin"],
};

export function maySee(token: Token, ring: string): boolean {
  return token.rings?.includes(ring) ?? true;
}

/** The answer is the same whether or not the ring exists, so a limited token learns nothing of the others. */
export function authorise(token: Token, operation: Operation, ring: string | undefined): void {
  if (!ALLOWS[token.scope].includes(operation.scope)) {
    const needed = operation.scope === "register" ? "write" : operation.scope;
    throw new Problem(
      "forbidden",
      `This call needs the scope "${needed}", and the token has "${token.scope}".`,
    );
  }
  if (token.rings && (operation.global || (ring !== undefined && !maySee(token, ring)))) {
    throw new Problem("forbidden", `The token is limited to the rings ${token.rings.join(", ")}.`);
  }
}

/** A `register` token may take or renew a lease, for its own ids and hosts, and nothing else. */
export function authoriseShard(
  token: Token,
  shard: Partial<Shard> & Pick<Shard, "id" | "url">,
  existing: Shard | undefined,
): void {
  if (token.scope !== "register") return;
  const refuse = (why: string): never => {
    throw new Problem("forbidden", `A register token ${why}.`);
  };
  if (shard.leaseMs === undefined) refuse("may only lease a shard: set leaseMs");
  if (existing && existing.leaseMs === undefined) refuse(`cannot replace "${shard.id}", which is not leased`);
  if (shard.binding !== undefined || shard.down !== undefined) refuse("cannot set binding or down");
  if (!matchesAny(token.ids, shard.id)) refuse(`like this one may use only the ids ${token.ids?.join(", ")}`);
  for (const { url } of existing ? [shard, existing] : [shard]) {
    const { host, hostname } = new URL(url);
    const hosts = token.hosts?.map((pattern) => pattern.toLowerCase());
    if (!matchesAny(hosts, hostname) && !matchesAny(hosts, host))
      refuse(`like this one may use only the hosts ${hosts?.join(", ")}`);
  }
}

function matchesAny(patterns: readonly string[] = [], text: string): boolean {
  return patterns.some((pattern) => {
    if (pattern.startsWith("*")) return text.endsWith(pattern.slice(1));
    return pattern.endsWith("*") ? text.startsWith(pattern.slice(0, -1)) : text === pattern;
  });
}
