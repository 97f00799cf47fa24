// With stand-ins for the nodes. `npm run try:varnish` runs the VCL and the guide's openssl lines.
import { readFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { sha256Hex } from "../../ring/digest.ts";
import { scratch } from "../cli/run.ts";
import { startShard } from "../support/shards.ts";
import { followGuide, type Guide } from "./guide.ts";

const SPEC = "examples/cache-tier.json";
const PURGE_TOKEN = "purge-token";
const CAT = "img.example.com/cat.jpg?w=200";
const IMAGES = Array.from({ length: 200 }, (_, i) => `img.example.${i % 2 ? "org" : "com"}/${i >> 1}.jpg`);

async function startNode(id: string) {
  const cache = new Set<string>();
  const server = await startShard(id, ({ method, url, headers }, response) => {
    const image = `${headers["x-forwarded-host"]}${url}`;
    response.end(cache.has(image) ? "hit" : "miss");
    if (method === "PURGE") cache.delete(image);
    else cache.add(image);
  });
  return Object.assign(server, { cache });
}

const nodes = await Promise.all(Array.from({ length: 21 }, (_, i) => startNode(`node-${i + 1}`)));
const { file } = scratch();
let guide: Guide;
const get = (image: string) => guide.visit(`https://${image}`);
const purge = (token = PURGE_TOKEN) => guide.run("Purge an image", { PURGE_TOKEN: token });

async function getAll() {
  const answers = [];
  for (const image of IMAGES) answers.push(await get(image));
  return answers;
}

beforeAll(async () => {
  guide = await followGuide("cache-tier", nodes);
  const spec = readFileSync(SPEC, "utf8").replace(/0{64}/, await sha256Hex(PURGE_TOKEN));
  await guide.run("Create the ring", {}, { [SPEC]: file("spec.json", spec) });
  await guide.routed("images", "https://img.example.com/");
});
afterAll(() => Promise.all([guide?.stack.stop(), ...nodes.map((node) => node.stop())]));

test("a failed node's image is served by another, and a purge clears both copies", async () => {
  const { shard } = await get(CAT);
  const owner = nodes.find(({ id }) => id === shard)!;
  await owner.stop();
  expect(await get(CAT)).toMatchObject({ status: 200, text: "miss" });
  expect(await get(CAT)).toMatchObject({ status: 200, text: "hit" });
  const partial = await purge();
  expect([partial.status, JSON.parse(partial.text).missed]).toEqual([502, [owner.id]]);

  await get(CAT);
  await owner.restart();
  const copies = () => nodes.filter(({ cache }) => cache.has(CAT)).length;
  expect((await purge("a guess")).status).toBe(401);
  expect(copies()).toBe(2);
  expect((await purge()).status).toBe(200);
  expect(copies()).toBe(0);
  expect((await get(CAT)).shard).toBe(owner.id);
});

test("after a node is added, the only misses are its own", async () => {
  expect((await getAll()).every(({ text }) => text === "miss")).toBe(true);
  await guide.run("Add a node", {}, { "--every 1m": "--every 10ms" });
  await guide.routed("images", "https://img.example.com/");
  for (const { shard, text } of await getAll()) expect(text).toBe(shard === "node-21" ? "miss" : "hit");
  const { body } = await guide.stack.admin("GET", "/v1/rings/images/status");
  expect(body.shards.find(({ id }: { id: string }) => id === "node-21").share).toBeCloseTo(1 / 21, 3);
  expect(JSON.parse((await purge()).text).results).toHaveLength(21);
});
