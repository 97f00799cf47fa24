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

const BUFFERED_BYTES_MAX = 32 * 2 ** 20;
/** What the engine spends on a piece of a string besides its characters. */
const ROW_OVERHEAD_BYTES = 64;

export class ShardFiles {
  readonly #dir: string;
  /** The outermost folder that this made, if it made any. */
  readonly #madeDir: string | undefined;
  readonly #draft: string;
  readonly #names: string[] = [];
  readonly #buffers: string[] = [];
  #bufferedBytes = 0;

  constructor(dir: string) {
    this.#dir = dir;
    this.#madeDir = mkdirSync(dir, { recursive: true });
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
    this.#names.push(name);
    this.#buffers.push("");
    return join(this.#dir, name);
  }

  append(shard: number, text: string): void {
    this.#buffers[shard] += text;
    this.#bufferedBytes += text.length + ROW_OVERHEAD_BYTES;
    if (this.#bufferedBytes > BUFFERED_BYTES_MAX) this.#flush();
  }

  finish(): void {
    this.#flush();
    for (const name of this.#names) renameSync(join(this.#draft, name), join(this.#dir, name));
    rmSync(this.#draft, { recursive: true });
  }

  discard(): void {
    rmSync(this.#draft, { recursive: true, force: true });
    if (this.#madeDir !== undefined && readdirSync(this.#dir).length === 0) rmdirSync(this.#dir);
  }

  #flush(): void {
    for (const [shard, text] of this.#buffers.entries()) {
      if (text !== "") appendFileSync(join(this.#draft, this.#names[shard]!), text);
    }
    this.#buffers.fill("");
    this.#bufferedBytes = 0;
  }
}
