// One file per shard. They take their places only once all are whole, and at most one is open at a time.
import {
  appendFileSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  renameSync,
  rmdirSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { Failure } from "../failure.ts";

/** Of all shards together, and of one. */
const BUFFERS_BYTES_MAX = 48 * 2 ** 20;
const BUFFER_BYTES_MAX = 64 * 1024;
const BYTES_PER_CHAR_MAX = 3;

interface Output {
  readonly name: string;
  readonly buffer: Buffer;
  used: number;
}

export class ShardFiles {
  readonly #dir: string;
  readonly #madeDir: boolean;
  readonly #draft: string;
  readonly #bufferBytes: number;
  readonly #outputs: Output[] = [];

  constructor(dir: string, shardCount: number) {
    this.#bufferBytes = Math.min(BUFFER_BYTES_MAX, Math.floor(BUFFERS_BYTES_MAX / shardCount));
    this.#dir = dir;
    this.#madeDir = mkdirSync(dir, { recursive: true }) !== undefined;
    const [present] = readdirSync(dir);
    // Even a file that would not be overwritten, such as a removed shard's, could be loaded with the rest.
    if (present !== undefined)
      throw new Failure(`${dir} is not empty: it has ${present}.`, "Give --out a new or empty folder.");
    this.#draft = mkdtempSync(join(dir, "unfinished-"));
  }

  /** Starts the next shard's file. Where the disk ignores letter case, shard `a` after `A` gets `a~2.csv`. */
  open(id: string, extension: string, header: string, attempt = 1): string {
    const name = `${id}${attempt > 1 ? `~${attempt}` : ""}.${extension}`;
    try {
      writeFileSync(join(this.#draft, name), header, { flag: "wx" });
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === "EEXIST")
        return this.open(id, extension, header, attempt + 1);
      throw error;
    }
    this.#outputs.push({ name, buffer: Buffer.allocUnsafe(this.#bufferBytes), used: 0 });
    return join(this.#dir, name);
  }

  append(shard: number, text: string): void {
    const output = this.#outputs[shard]!;
    const bytesMax = text.length * BYTES_PER_CHAR_MAX;
    if (output.used + bytesMax > this.#bufferBytes) this.#flush(output);
    if (bytesMax > this.#bufferBytes) appendFileSync(join(this.#draft, output.name), text);
    else output.used += output.buffer.write(text, output.used);
  }

  finish(): void {
    for (const output of this.#outputs) this.#flush(output);
    for (const { name } of this.#outputs) renameSync(join(this.#draft, name), join(this.#dir, name));
    rmdirSync(this.#draft);
  }

  discard(): void {
    rmSync(this.#draft, { recursive: true, force: true });
    if (this.#madeDir && readdirSync(this.#dir).length === 0) rmdirSync(this.#dir);
  }

  #flush(output: Output): void {
    if (output.used > 0)
      appendFileSync(join(this.#draft, output.name), output.buffer.subarray(0, output.used));
    output.used = 0;
  }
}
