// Specs whose shards are never called.
export const shard = (id: string, fields: object = {}) => ({
  id,
  url: `https://${id}.example.net`,
  ...fields,
});

export const fleet = (count: number, fields: (i: number) => object = () => ({})) =>
  Array.from({ length: count }, (_, i) => shard(`s${i}`, fields(i)));

/** Each ring serves a host of its own, so that one control plane can hold many. */
export const cacheSpec = (ring: string, ids = "abc", fields: object = {}) => ({
  mode: "cache",
  routes: [`${ring}.test/*`],
  shards: [...ids].map((id) => shard(id)),
  ...fields,
});

export const storeSpec = (ring: string, ids = "abc", fields: object = {}) =>
  cacheSpec(ring, ids, { mode: "store", key: ["{segment:2}"], ...fields });

export const someKeys = (count: number) => Array.from({ length: count }, (_, i) => `key-${i}`);
