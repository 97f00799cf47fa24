// The calls that read a ring.

import type { Move } from "../../ring/build/moves.ts";
import { holderIds, keyMoves, LISTED_MAX } from "../../ring/build/plan.ts";
import { encodeSnapshot } from "../../ring/build/snapshot.ts";
import { type Cells, slotCount } from "../../ring/table.ts";
import { requireStaged } from "../core/change/pending.ts";
import { encodedRing } from "../core/publish/publication.ts";
import type { HistoryEntry } from "../core/state/record.ts";
import { pendingLayout, pendingPins, type RingState } from "../core/state/ring-state.ts";
import { iso } from "../core/time.ts";
import { maySee } from "./access/permissions.ts";
import type { Handlers } from "./call.ts";
import type { CallName } from "./contract/index.ts";
import type { PinMoveView } from "./contract/rings.ts";
import { locate } from "./locate.ts";
import { jsonResponse, streamOf } from "./messages.ts";

const NUMBERS_A_PIECE = 65_536;

export function authorship({ at, by, reason }: Pick<HistoryEntry, "at" | "by" | "reason">): {
  at: string;
  by: string;
  reason?: string;
} {
  return { at: iso(at), by, reason };
}

export function pinMoveViews(ring: RingState): PinMoveView[] {
  const { layout } = ring;
  const holders = holderIds(layout);
  const unpinnedHolders = holderIds({ ...layout, pins: new Map() });
  const lastHolders = new Map(ring.lastHolders);
  return pendingPins(ring).map((move) => ({
    key: move.key,
    from: holders(move.key)[0] ?? lastHolders.get(move.key) ?? null,
    to: move.pin ?? unpinnedHolders(move.key)[0] ?? null,
    paused: move.paused,
    ...authorship(move),
  }));
}

/** In pieces, because the largest table is 25 MB as JSON. */
function* tableJson({ version, layout: { spec, table } }: RingState): Generator<string> {
  const { hash, seed } = spec;
  const head = {
    version,
    hash,
    seed,
    slotBits: table.slotBits,
    shards: spec.shards.map((shard) => shard.id),
  };
  yield `${JSON.stringify(head).slice(0, -1)},"holders":[`;
  const slots = slotCount(table);
  for (let replica = 0; replica < table.replicas; replica++) {
    yield* arrayJson(replica > 0 ? "," : "", table.cells.subarray(replica * slots, (replica + 1) * slots));
  }
  yield "]";
  if (table.points) yield* arrayJson(',"points":', table.points);
  yield "}";
}

function* arrayJson(prefix: string, numbers: Cells | Uint32Array): Generator<string> {
  for (let start = 0; start < numbers.length; start += NUMBERS_A_PIECE) {
    yield (start === 0 ? `${prefix}[` : ",") + numbers.subarray(start, start + NUMBERS_A_PIECE).join();
  }
  yield "]";
}

export const readHandlers = {
  "GET /v1/rings": ({ plane, publisher, caller }) => {
    const visible = plane.rings.records().filter(({ name }) => maySee(caller, name));
    const rings = visible
      .flatMap(({ name }) => plane.rings.get(name) ?? [])
      .map(({ name, version, layout: { spec }, pending, failing }) => ({
        name,
        version,
        publishedVersion: publisher.publishedVersion(name),
        mode: spec.mode,
        routes: spec.routes,
        keyless: spec.keyless,
        shardCount: spec.shards.length,
        down: spec.shards.filter((shard) => shard.down).length,
        failing: failing.length,
        staged: pending.length > 0,
      }));
    return {
      rings,
      deleted: visible.filter(({ live }) => !live).map(({ name }) => name),
      publishing: publisher.publishing(),
    };
  },

  "GET /v1/rings/{ring}": ({ plane, params }) => {
    const ring = plane.rings.require(params.ring);
    const { name, version, layout } = ring;
    const staged = pendingLayout(ring);
    return {
      name,
      version,
      spec: layout.spec,
      slotBits: layout.table.slotBits,
      pinCount: layout.pins.size,
      staged: staged
        ? { spec: staged.layout.spec, version: staged.version, paused: staged.paused, ...authorship(staged) }
        : null,
    };
  },

  "GET /v1/rings/{ring}/moves": ({ plane, params, query }) => {
    const ring = plane.rings.require(params.ring);
    const moves: Move[] = [];
    for (const move of keyMoves(ring.layout, requireStaged(ring).layout)) {
      if (moves.length === LISTED_MAX) return { version: ring.version, moves, next: move.start };
      if (move.end >= query.start) moves.push(move);
    }
    return { version: ring.version, moves, next: null };
  },

  "GET /v1/rings/{ring}/pins": ({ plane, params }) => {
    const ring = plane.rings.require(params.ring);
    return { version: ring.version, pins: Object.fromEntries(ring.layout.pins), moves: pinMoveViews(ring) };
  },

  "POST /v1/rings/{ring}/locate": ({ plane, params, query, body }) => {
    const ring = plane.rings.require(params.ring);
    return { version: ring.version, placements: locate(ring, body.keys, query.explain) };
  },

  "GET /v1/rings/{ring}/table": ({ plane, params }) => {
    const ring = plane.rings.require(params.ring);
    return jsonResponse(streamOf(tableJson(ring)), 200, ring.version);
  },

  "GET /v1/rings/{ring}/snapshot": async ({ plane, params }) => {
    const ring = plane.rings.require(params.ring);
    const headers = {
      "content-type": "application/octet-stream",
      "cache-control": "no-store",
      etag: `"${ring.version}"`,
    };
    return new Response(await encodeSnapshot(ring.version, [await encodedRing(ring)]), { headers });
  },

  "GET /v1/rings/{ring}/versions": ({ plane, params }) => {
    const { version, history } = plane.rings.requireRecord(params.ring);
    const versions = history.map((entry) => {
      const { version, action, summary, moved } = entry;
      return { version, action, ...authorship(entry), summary, moved };
    });
    return { version, versions: versions.reverse() };
  },
} satisfies Partial<Handlers<CallName>>;
