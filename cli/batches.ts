import { ADMIN_BODY_BYTES_MAX } from "../ring/limits.ts";

/** Leaves room for the rest of the body. */
const BATCH_BYTES_MAX = ADMIN_BODY_BYTES_MAX - 1024;

/** Splits a list so that each part, as JSON, fits one request. */
export function inBatches<Item>(items: Iterable<Item>): Item[][] {
  const batches: Item[][] = [];
  let room = 0;
  for (const item of items) {
    const bytes = Buffer.byteLength(JSON.stringify(item)) + 1;
    if (bytes > room) {
      batches.push([]);
      room = BATCH_BYTES_MAX;
    }
    batches.at(-1)!.push(item);
    room -= bytes;
  }
  return batches;
}
