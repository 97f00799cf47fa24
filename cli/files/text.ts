// Bytes to text. A wrong guess at an encoding would change keys unnoticed, so nothing is guessed.
import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { Failure } from "../failure.ts";
import type { Terminal } from "../output/terminal.ts";

const BYTE_ORDER_MARKS: Record<string, string> = { fffe: "utf-16le", feff: "utf-16be", efbb: "utf-8" };

export interface TextFile {
  /** For messages. */
  readonly name: string;
  readonly chunks: AsyncIterable<string>;
  /** 0 throughout for a pipe, whose length is unknown. */
  fractionRead(): number;
}

/** `-` is standard input. */
export async function openText(path: string, terminal: Terminal, encoding = "utf-8"): Promise<TextFile> {
  const name = path === "-" ? "standard input" : path;
  const stats = path === "-" ? undefined : await stat(path);
  if (stats?.isDirectory()) throw new Failure(`${path} is a folder, not a file.`);
  let bytesRead = 0;

  async function* decode(): AsyncGenerator<string> {
    let decoder: TextDecoder | undefined;
    const decoded = (bytes?: Buffer): string => {
      try {
        const text = decoder!.decode(bytes, { stream: bytes !== undefined });
        if (!text.includes("\0")) return text;
      } catch {}
      throw new Failure(
        `${name} is not ${decoder!.encoding.toUpperCase()} text.`,
        "Save it as UTF-8 text; for a file of keys you can also name its encoding, as in --encoding windows-1252.",
      );
    };
    for await (const bytes of (stats ? createReadStream(path) : terminal.io.stdin) as AsyncIterable<Buffer>) {
      decoder ??= new TextDecoder(BYTE_ORDER_MARKS[bytes.toString("hex", 0, 2)] ?? encoding, { fatal: true });
      bytesRead += bytes.length;
      yield decoded(bytes);
    }
    if (decoder) yield decoded();
  }
  return { name, chunks: decode(), fractionRead: () => (stats?.size ? bytesRead / stats.size : 0) };
}
