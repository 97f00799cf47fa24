import type { Platform } from "../platform.ts";

const MIB = 1024 * 1024;

/**
 * An isolate has 128 MB. A request that cannot be served without a buffer (`need`) comes before one that could only
 * be retried with it (`want`), and that before one that has been answered already (`spare`).
 */
const CEILING_BYTES = { spare: 8 * MIB, want: 16 * MIB, need: 48 * MIB };
export type Urgency = keyof typeof CEILING_BYTES;

/** A cancelled request runs no clean-up, so a claim lapses by itself. */
const CLAIM_MS = 120_000;

/** Caps the bytes of request bodies that one isolate holds. */
export class BufferSpace {
  readonly #platform: Platform;
  /** Oldest first. */
  readonly #claims = new Map<symbol, { bytes: number; lapsesAt: number }>();
  #usedBytes = 0;

  constructor(platform: Platform) {
    this.#platform = platform;
  }

  /** Adds to the owner's claim, if there is room. */
  claim(owner: symbol, bytes: number, urgency: Urgency): boolean {
    const now = this.#platform.now();
    for (const [other, { lapsesAt }] of this.#claims) {
      if (lapsesAt > now) break;
      this.release(other);
    }
    if (this.#usedBytes + bytes > CEILING_BYTES[urgency]) return false;
    const claim = this.#claims.get(owner) ?? { bytes: 0, lapsesAt: now + CLAIM_MS };
    this.#claims.set(owner, claim);
    claim.bytes += bytes;
    this.#usedBytes += bytes;
    return true;
  }

  release(owner: symbol): void {
    this.#usedBytes -= this.#claims.get(owner)?.bytes ?? 0;
    this.#claims.delete(owner);
  }
}
