import fc from "fast-check";
import { expect, test } from "vitest";
import { framed, partOf, textOf, unframed } from "../../sql/frames.ts";

const { signal } = new AbortController();

async function bytesOf(texts: string[], failure?: string) {
  async function* parts() {
    yield* texts.map(partOf);
    if (failure) throw new Error(failure);
  }
  return new Uint8Array(await new Response(framed(parts())).arrayBuffer());
}

async function read(bytes: Uint8Array, size = Infinity) {
  const pieces = [];
  for (let at = 0; at < bytes.length; at += size) pieces.push(bytes.subarray(at, at + size));
  const texts = [];
  for await (const part of unframed(ReadableStream.from(pieces), signal, () => {}))
    texts.push(await textOf(part));
  return texts;
}

test("parts arrive whole however the bytes are cut up, and never if any are missing", async () => {
  await fc.assert(
    fc.asyncProperty(
      fc.array(fc.string()),
      fc.integer({ min: 1, max: 9 }),
      fc.nat(),
      async (texts, size, cut) => {
        const bytes = await bytesOf(texts);
        expect(await read(bytes, size)).toEqual(texts);
        await expect(read(bytes.subarray(0, cut % bytes.length))).rejects.toThrow("cut off");
      },
    ),
    { seed: 1 },
  );
});

test("a large part arrives whole, and a sender's failure arrives with its reason", async () => {
  const large = "x".repeat(700_000);
  expect(await read(await bytesOf([large, "y"]), 65_536)).toEqual([large, "y"]);
  await expect(read(await bytesOf(["some"], "the disk is full"))).rejects.toThrow("the disk is full");
});
