// When a request ends, its pending promises never settle. So requests share only plain data here,
// and what keeps them from all reading KV at once is a time, not a promise.
import { SNAPSHOT_KEY } from "../protocol/names.ts";
import { Routes } from "../ring/route.ts";
import { openRing, openSnapshot, type RingEntry, snapshotVersion } from "../ring/snapshot/read.ts";
import { type Context, type Platform, type RouterEnv, waitAtMost } from "./platform.ts";
import { Ring } from "./ring.ts";

const REFRESH_MS = 10_000;
/** The least that KV allows. */
const KV_CACHE_SECONDS = 30;
/** Reads that are out of turn are this far apart. */
const READ_GAP_MS = 1_000;
const COLD_WAIT_MS = 5_000;
const POLL_MS = 10;
const LOCAL_IDLE_MS = 500;

/** A ring of the current snapshot, which may not have been checked yet. */
export interface ListedRing {
  readonly entry: RingEntry;
  ring?: Ring;
  isCorrupt?: boolean;
}

/** One isolate's snapshot: the newest good one that it has seen. */
export class Snapshots {
  /** Absent until the first snapshot has been read. */
  routes: Routes<ListedRing> | undefined;
  reportGapMs = 0;
  readonly #platform: Platform;
  #version = -Infinity;
  #hasCorruptRing = false;
  #readAt = -Infinity;
  #refreshAt = -Infinity;
  #holdUntil = -Infinity;
  #isReading = false;

  constructor(platform: Platform) {
    this.#platform = platform;
  }

  /** Starts a refresh if one is due. Returns something to wait for only when the request cannot go on without it. */
  keepFresh(env: RouterEnv, context: Context, now: number): Promise<void> | undefined {
    if (!this.routes) return this.#waitForFirst(env, context, now + COLD_WAIT_MS);
    if (now >= this.#refreshAt) {
      // Someone at a terminal expects their next request to show the change that they made a while ago.
      if (env.RINGWAY_REFRESH_MS && now - this.#refreshAt > LOCAL_IDLE_MS)
        this.#holdUntil = now + LOCAL_IDLE_MS;
      this.#startRead(env, context);
    }
    return this.#isReading && now < this.#holdUntil ? this.#waitForRead() : undefined;
  }

  refreshEarly(env: RouterEnv, context: Context): void {
    if (this.#mayReadOutOfTurn()) this.#startRead(env, context);
  }

  /** Checks a ring of the first snapshot when a request first needs it. */
  async open(listed: ListedRing, env: RouterEnv, context: Context): Promise<Ring | undefined> {
    try {
      if (!listed.isCorrupt) return await openListed(listed);
    } catch (error) {
      listed.isCorrupt = true;
      this.#hasCorruptRing = true;
      this.#platform.warn(`a ring cannot be served: ${error}`);
    }
    this.refreshEarly(env, context);
    return undefined;
  }

  async #waitForFirst(env: RouterEnv, context: Context, deadline: number): Promise<void> {
    let read = this.#mayReadOutOfTurn() ? this.#startRead(env, context) : undefined;
    while (!this.routes && this.#isReading && this.#platform.now() < deadline) {
      await waitAtMost(this.#platform, POLL_MS, read);
      if (this.routes || !this.#isReading) return;
      read = this.#mayReadOutOfTurn() ? this.#startRead(env, context) : undefined;
    }
  }

  async #waitForRead(): Promise<void> {
    while (this.#isReading && this.#platform.now() < this.#holdUntil)
      await waitAtMost(this.#platform, POLL_MS);
  }

  #mayReadOutOfTurn(): boolean {
    return this.#platform.now() - this.#readAt >= READ_GAP_MS;
  }

  #startRead(env: RouterEnv, context: Context): Promise<void> {
    this.#readAt = this.#platform.now();
    this.#refreshAt = this.#readAt + (Number(env.RINGWAY_REFRESH_MS) || REFRESH_MS);
    this.#isReading = true;
    const read = this.#read(env)
      .catch((error) => this.#platform.warn(`the snapshot was not refreshed: ${error}`))
      .finally(() => {
        this.#isReading = false;
      });
    context.waitUntil(read);
    return read;
  }

  async #read(env: RouterEnv): Promise<void> {
    const buffer = await env.RINGWAY_KV.get(SNAPSHOT_KEY, {
      type: "arrayBuffer",
      cacheTtl: KV_CACHE_SECONDS,
    });
    if (!buffer || !this.#wants(snapshotVersion(buffer))) return;
    const { version, reportGapMs, rings } = await openSnapshot(buffer);
    const listed = rings.map((entry): ListedRing => ({ entry, ring: undefined }));
    const routes = new Routes(
      listed.flatMap((ring) => ring.entry.routes.map((route) => [route, ring] as const)),
    );
    // What replaces a working snapshot must be whole. The first is checked ring by ring, as requests need them.
    if (this.routes) await Promise.all(listed.map(openListed));
    // Another read may have finished meanwhile.
    if (!this.#wants(version)) return;
    this.routes = routes;
    this.reportGapMs = reportGapMs;
    this.#version = version;
    this.#hasCorruptRing = false;
  }

  #wants(version: number): boolean {
    return version > this.#version || (version === this.#version && this.#hasCorruptRing);
  }
}

async function openListed(listed: ListedRing): Promise<Ring> {
  const view = await openRing(listed.entry);
  listed.ring ??= new Ring(view);
  return listed.ring;
}
