const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

export function* decodePins(bytes: Uint8Array): Generator<[key: string, shard: number]> {
  const words = new Int32Array(bytes.buffer, bytes.byteOffset, bytes.length / 4);
  for (let place = 1 + words[0]!; place < words.length; place += 2 + (words[place]! >>> 18)) {
    const start = 4 * (place + 1);
    yield [decoder.decode(bytes.subarray(start, start + (words[place]! >>> 16))), words[place]! & 0xffff];
  }
}
