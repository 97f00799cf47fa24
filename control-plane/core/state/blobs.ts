import { concatBytes } from "@noble/hashes/utils";
import type { ObjectStorage } from "../platform.ts";

/** Well under the 2 MB that a row holds on every version of the runtime. */
const CHUNK_BYTES = 1024 * 1024;
const encoder = new TextEncoder();
const decoder = new TextDecoder();

/** Values of any size, as numbered rows under one key. */
export class Blobs {
  readonly #kv: ObjectStorage["kv"];

  constructor(storage: ObjectStorage) {
    this.#kv = storage.kv;
  }

  put(key: string, bytes: Uint8Array): void {
    let chunk = 0;
    for (; chunk * CHUNK_BYTES < bytes.length; chunk++) {
      // A copy, because storage would serialise all of a view's buffer.
      this.#kv.put(rowKey(key, chunk), bytes.slice(chunk * CHUNK_BYTES, (chunk + 1) * CHUNK_BYTES));
    }
    this.delete(key, chunk);
  }

  get(key: string): Uint8Array<ArrayBuffer> | undefined {
    const chunks: Uint8Array[] = [];
    for (let chunk = this.#chunk(key, 0); chunk; chunk = this.#chunk(key, chunks.length)) chunks.push(chunk);
    return chunks.length > 0 ? (concatBytes(...chunks) as Uint8Array<ArrayBuffer>) : undefined;
  }

  /** Returns the bytes written. */
  putJson(key: string, value: unknown): number {
    const bytes = encoder.encode(JSON.stringify(value));
    this.put(key, bytes);
    return bytes.length;
  }

  getJson<Value>(key: string): Value | undefined {
    const bytes = this.get(key);
    return bytes && JSON.parse(decoder.decode(bytes));
  }

  delete(key: string, fromChunk = 0): void {
    for (let chunk = fromChunk; this.#kv.delete(rowKey(key, chunk)); chunk++);
  }

  #chunk(key: string, chunk: number): Uint8Array | undefined {
    return this.#kv.get(rowKey(key, chunk));
  }
}

function rowKey(key: string, chunk: number): string {
  return `${key}#${chunk}`;
}
