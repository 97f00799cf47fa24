const flat = (keys: string[]): string[] => JSON.parse(JSON.stringify(keys));
const many = (count: number, make: (i: number) => string): string[] =>
  flat(Array.from({ length: count }, (_, i) => make(i)));

function noise(length: number): string {
  let text = "";
  while (text.length < length) text += Math.random().toString(36).slice(2);
  return text.slice(0, length);
}

const uuid = (): string => crypto.randomUUID();
const ORIGIN = "https://example.com/";

export const KEYS = {
  "14-character id": (count) => many(count, () => `user:${noise(9)}`),
  UUID: (count) => many(count, uuid),
  "100-character path": (count) => many(count, () => `/assets/${noise(40)}/${noise(47)}.png`),
  "UUID sliced from a URL": (count) =>
    many(count, () => ORIGIN + uuid()).map((url) => url.slice(ORIGIN.length)),
  "host + UUID, joined per lookup": (count) => many(count, uuid),
  // An eighth as many, which is still more than `hashring` caches.
  "2 KB": (count) => many(count / 8, () => noise(2048)),
  "14 characters, 4 not ASCII": (count) => many(count, () => `ユーザー:${noise(9)}`),
  "60-character Cyrillic path": (count) =>
    many(count, () => `/каталог/товары-для-дома/освещение/${noise(25)}`),
} satisfies Record<string, (count: number) => string[]>;

export type KeyKind = keyof typeof KEYS;
