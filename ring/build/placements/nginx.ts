// The two methods of ngx_http_upstream_hash_module.
import { NGINX_MODULO_VALUES } from "../../failover.ts";
import { crc32, crc32Step } from "../../hash/crc32.ts";
import type { Shard } from "../../spec.ts";
import { cellsFor, type Table } from "../../table.ts";
import type { PointScheme } from "./point-ring.ts";

const POINTS_PER_WEIGHT = 160;

/** `hash $key consistent`. */
export const nginx: PointScheme = {
  counts: (shards) => shards.map((shard) => shard.weight * POINTS_PER_WEIGHT),
  fill(label, points) {
    const state = ~crc32(hashedName(label));
    let point = 0;
    for (let i = 0; i < points.length; i++) {
      point = ~crc32Step(state, point);
      points[i] = point;
    }
  },
};

/** Host, a zero byte, port: both as they are written, with no default port. */
export function hashedName(label: string): string {
  if (/^unix:/i.test(label)) return `${label.slice("unix:".length)}\0`;
  return /:\d*$/.test(label) ? label.replace(/:(\d*)$/, "\0$1") : `${label}\0`;
}

/** `hash $key`. nginx takes bits 16 to 30 of the hash, so the table's two halves are the same. */
export function nginxModulo(shards: readonly Shard[]): Table {
  const turns = shards.flatMap((shard, index) => new Array<number>(shard.weight).fill(index));
  const cells = new (cellsFor(shards.length))(2 * NGINX_MODULO_VALUES);
  for (let slot = 0; slot < cells.length; slot++) {
    cells[slot] = turns[(slot % NGINX_MODULO_VALUES) % turns.length]!;
  }
  return { slotBits: Math.log2(cells.length), replicas: 1, cells };
}
