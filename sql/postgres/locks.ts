// Ringway's advisory locks. Each has two numbers, of which the first spells "Ring" or the one after.
import pLimit from "p-limit";
import type pg from "pg";
import type { PoolClient } from "pg";
import { codeOf, LOCK_NOT_AVAILABLE } from "./connection.ts";

/** With the key's `hashtext`. A transaction shares the lock of the first key that it writes to. */
export const KEY_LOCKS = 0x5269_6e67;
export const OTHER_LOCKS = KEY_LOCKS + 1;

export const LOCKS = {
  /** Shared in place of further keys' locks, of which a bulk update would take more than the server has room for. */
  manyKeys: 1,
  /** Shared by a transaction that has written to a leaving key. */
  moving: 2,
  turn: 3,
  /** And those after it, one for each writer. */
  writer: 10,
};

/** Connections that each hold a lock. Work that is done on them cannot outlive the lock. */
export class LockHolders {
  readonly #pool: pg.Pool;
  readonly #locks: readonly number[];
  readonly #inTurn = pLimit(1);

  constructor(pool: pg.Pool, locks: readonly number[]) {
    this.#pool = pool;
    this.#locks = locks;
  }

  /** False if the locks were not free in time. */
  hold(waitMs: number, work: (clients: PoolClient[]) => Promise<void>): Promise<boolean> {
    const deadline = performance.now() + waitMs;
    return new Promise((resolve, reject) => {
      let isLate = false;
      const timer = setTimeout(() => {
        isLate = true;
        resolve(false);
      }, waitMs);
      void this.#inTurn(async () => {
        clearTimeout(timer);
        if (!isLate) await this.#hold(deadline, work).then(resolve, reject);
      });
    });
  }

  async #hold(deadline: number, work: (clients: PoolClient[]) => Promise<void>): Promise<boolean> {
    const clients: PoolClient[] = [];
    try {
      for (const lock of this.#locks) {
        const client = await this.#pool.connect();
        clients.push(client);
        const waitMs = Math.max(1, Math.round(deadline - performance.now()));
        const isHeld = await client
          .query(`set local lock_timeout = ${waitMs}; select pg_advisory_lock(${OTHER_LOCKS}, ${lock})`)
          .catch((error: unknown) => {
            if (codeOf(error) !== LOCK_NOT_AVAILABLE) throw error;
          });
        if (!isHeld) return false;
      }
      await work(clients);
      return true;
    } finally {
      for (const client of clients) {
        client.query("select pg_advisory_unlock_all()").then(
          () => client.release(),
          () => client.release(true),
        );
      }
    }
  }
}
