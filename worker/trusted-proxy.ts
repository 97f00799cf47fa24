import { sameDigest, sha256Hex } from "../ring/digest.ts";
import { parseIp } from "../ring/key/ip.ts";
import type { TrustedProxy } from "../ring/spec.ts";

/** Takes another CDN's word for the client's address, on requests that prove to have come through it. */
export class ProxyCheck {
  readonly #rules: TrustedProxy;
  /** Secrets that have passed, which spares their later requests the hashing. */
  readonly #secrets: string[] = [];

  constructor(rules: TrustedProxy) {
    this.#rules = rules;
  }

  async clientIp(headers: Headers): Promise<string | undefined> {
    const { ipHeader, secretHeader, secretSha256 } = this.#rules;
    const secret = headers.get(secretHeader);
    if (!secret) return undefined;
    if (!this.#knows(secret)) {
      const digest = await sha256Hex(secret);
      if (![secretSha256].flat().some((expected) => sameDigest(digest, expected))) return undefined;
      if (!this.#knows(secret)) this.#secrets.push(secret);
    }
    // A proxy appends to a list, so every entry before the last is the client's own claim.
    return parseIp(headers.get(ipHeader)?.split(",").at(-1)?.trim() ?? "");
  }

  #knows(secret: string): boolean {
    return this.#secrets.some((known) => sameDigest(secret, known));
  }
}
