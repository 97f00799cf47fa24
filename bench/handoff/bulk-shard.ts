// The example shard, with a way to fill it and a plain bulk stream to measure a handoff against.
import example, { KvShard as Example } from "../../examples/kv-shard/worker.ts";
import type { StoredRecord } from "../../origin/index.ts";
import { decodePage, encodePage } from "../../origin/transfer/summary.ts";
import { HASH_MAX } from "../../protocol/handoff.ts";
import { hasher } from "../../ring/hash/index.ts";

const PAGE_RECORDS = 1_000;
const LENGTH_BYTES = 4;

export class KvShard extends Example {
  override async fetch(request: Request): Promise<Response> {
    const { pathname, searchParams } = new URL(request.url);
    if (pathname === "/dump") return new Response(this.dump());
    if (pathname === "/is-empty")
      return Response.json(this.storage.scan(0, HASH_MAX, undefined, 1, true).length === 0);
    if (pathname === "/fill") this.fill(Number(searchParams.get("from")), Number(searchParams.get("count")));
    else if (pathname === "/load") await this.load(searchParams.get("source")!);
    else if (pathname !== "/count") return super.fetch(request);
    return new Response(pathname === "/count" ? String(this.count()) : null);
  }

  private fill(from: number, count: number): void {
    const hash = hasher("murmur3", 1);
    for (let i = from; i < from + count; i++) {
      const value = crypto.getRandomValues(new Uint8Array(1024));
      this.storage.put([
        { hash: hash(`key-${i}`) >>> 0, key: `key-${i}`, id: "", stamp: `${Date.now()}`, value },
      ]);
    }
  }

  private *pages(): Generator<StoredRecord[]> {
    for (let page = this.storage.scan(0, HASH_MAX, undefined, PAGE_RECORDS); page.length > 0; ) {
      yield page;
      page = this.storage.scan(0, HASH_MAX, page.at(-1), PAGE_RECORDS);
    }
  }

  private count(): number {
    let count = 0;
    for (const page of this.pages()) count += page.length;
    return count;
  }

  /** One response, of pages that each follow their length. */
  private dump(): ReadableStream {
    const pages = this.pages();
    return new ReadableStream({
      pull(controller): void {
        const { value: records } = pages.next();
        if (!records) {
          controller.close();
          return;
        }
        const bytes = encodePage({ records, same: [] });
        controller.enqueue(new Uint8Array(Uint32Array.of(bytes.length).buffer));
        controller.enqueue(bytes);
      },
    });
  }

  private async load(source: string): Promise<void> {
    const reader = (await fetch(`${source}/dump`)).body!.getReader({ mode: "byob" }) as unknown as {
      readAtLeast(count: number, into: Uint8Array): Promise<{ value?: Uint8Array }>;
    };
    const read = async (count: number): Promise<Uint8Array | undefined> =>
      (await reader.readAtLeast(count, new Uint8Array(count))).value;
    for (let length = await read(LENGTH_BYTES); length?.length; length = await read(LENGTH_BYTES)) {
      this.storage.put(decodePage((await read(new Uint32Array(length.buffer)[0]!))!).records);
    }
  }
}

export default example;
