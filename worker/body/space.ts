import { setLast } from "../by-age.ts";
import type { Platform } from "../platform.ts";

const MIB = 1024 * 1024;

/** An isolate has 128 MB. Each use has a pool of its own, so that none can starve another. */
const POOL_BYTES = {
  /** Bodies without which a request cannot be served. */
  need: 48 * MIB,
  /** Bodies kept for a retry. */
  want: 16 * MIB,
  /** Bodies still on their way to a holder, after the client has its answer. */
  spare: 8 * MIB,
  /** Large read buffers, which only make an upload faster. */
  reads: 8 * MIB,
  /** What evicted owners have yet to let go of. */
  evicted: 8 * MIB,
};
/** Of `need`, so that a key or a shard that hangs leaves room for the others. */
const KEY_BYTES_MAX = 24 * MIB;
const SHARD_BYTES_MAX = 36 * MIB;

type Pool = keyof typeof POOL_BYTES;
export type Urgency = Extract<Pool, "need" | "want">;

/** Where the runtime does not signal a cancelled request, that request runs no clean-up. So a claim also lapses. */
const CLAIM_MS = 120_000;

/** Where a body is going. */
export interface Account {
  readonly shard: string;
  readonly hash: number;
}

interface Claim {
  account?: Account;
  bytes: number;
  pool: Pool;
  lapsesAt: number;
  onEvicted?: () => void;
}

/** Caps the bytes of request bodies that one isolate holds. */
export class BufferSpace {
  readonly #platform: Platform;
  /** The one that grew longest ago comes first. */
  readonly #claims = new Map<symbol, Claim>();
  readonly #usedBytes: Record<Pool, number> = { need: 0, want: 0, spare: 0, reads: 0, evicted: 0 };

  constructor(platform: Platform) {
    this.#platform = platform;
  }

  /**
   * Adds to the owner's claim, in the pool where it began, if there is room or room can be made.
   * A claim with `onEvicted` gives way to any later one, so a client that stops sending holds nobody up.
   */
  claim(owner: symbol, bytes: number, pool: Exclude<Pool, "evicted">, onEvicted?: () => void): boolean {
    const now = this.#platform.now();
    for (const [other, { lapsesAt }] of this.#claims) {
      if (lapsesAt > now) break;
      this.release(other);
    }
    const claim = this.#claims.get(owner) ?? { bytes: 0, pool, lapsesAt: 0 };
    if (!this.#makeRoom(claim, bytes)) return false;
    this.#usedBytes[claim.pool] += bytes;
    setLast(this.#claims, owner, {
      bytes: claim.bytes + bytes,
      pool: claim.pool,
      lapsesAt: now + CLAIM_MS,
      onEvicted,
    });
    return true;
  }

  /** The owner no longer gives way. False if its key or shard then holds more than a share of the needed room. */
  secure(owner: symbol, account?: Account): boolean {
    const claim = this.#claims.get(owner);
    if (claim) claim.onEvicted = undefined;
    if (claim?.pool !== "need" || !account) return true;
    claim.account = account;
    let keyBytes = 0;
    let shardBytes = 0;
    for (const { account: other, bytes } of this.#claims.values()) {
      if (other?.shard !== account.shard) continue;
      shardBytes += bytes;
      if (other.hash === account.hash) keyBytes += bytes;
    }
    return keyBytes <= KEY_BYTES_MAX && shardBytes <= SHARD_BYTES_MAX;
  }

  release(owner: symbol): void {
    const claim = this.#claims.get(owner);
    if (claim) this.#usedBytes[claim.pool] -= claim.bytes;
    this.#claims.delete(owner);
  }

  #makeRoom(claim: Claim, bytes: number): boolean {
    const used = this.#usedBytes;
    const { pool } = claim;
    const fits = (): boolean => used[pool] + bytes <= POOL_BYTES[pool];
    for (const other of this.#claims.values()) {
      if (fits() || pool === "evicted" || used.evicted >= POOL_BYTES.evicted) break;
      if (other === claim || other.pool !== pool || !other.onEvicted) continue;
      used[pool] -= other.bytes;
      used.evicted += other.bytes;
      other.pool = "evicted";
      other.onEvicted();
    }
    return fits();
  }
}
