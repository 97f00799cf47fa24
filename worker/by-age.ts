// Maps whose oldest entry comes first.

export function setLast<Key, Value>(map: Map<Key, Value>, key: Key, value: Value): void {
  map.delete(key);
  map.set(key, value);
}

/** Drops the entries whose last failure was at `time` or before. */
export function forgetUpTo(map: Map<string, { readonly failedAt: number }>, time: number): void {
  for (const [key, { failedAt }] of map) {
    if (failedAt > time) break;
    map.delete(key);
  }
}
