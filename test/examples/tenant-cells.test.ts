import { text } from "node:stream/consumers";
import { afterAll, beforeAll, expect, test } from "vitest";
import { scratch } from "../cli/run.ts";
import { startShard } from "../support/shards.ts";
import { until } from "../support/stack.ts";
import { blockOf, followGuide, type Guide } from "./guide.ts";

const { fence } = await import(scratch().file("fence.mjs", blockOf("tenant-cells", "Fence a tenant", "js")));

/** An ordinary server, with a list of notes for each tenant. */
async function startCell(id: string) {
  const notes: Record<string, string[]> = {};
  const leaving = new Map<string, { to: string | null }>();
  const fenced = fence(async (tenant: string) => leaving.get(tenant));
  const server = await startShard(id, async (request, response) => {
    const note = await text(request);
    fenced(request, response, () => {
      const tenant = String(request.headers["x-forwarded-host"]).split(".")[0]!;
      if (request.method === "POST") notes[tenant] = [...(notes[tenant] ?? []), note];
      response.end(JSON.stringify(notes[tenant] ?? []));
    });
  });
  return Object.assign(server, { notes, leaving });
}

const cells = await Promise.all(["ap-1", "eu-1", "eu-2", "eu-3", "us-1", "us-2", "us-3"].map(startCell));
const cell = (id: string) => cells.find((each) => each.id === id)!;
let guide: Guide;
const visit = (tenant: string, path = "/", note?: string) =>
  guide.visit(`https://${tenant}.example.com${path}`, note ? "POST" : "GET", note);
const routed = () => guide.routed("cells", "https://koala.example.com/");

beforeAll(async () => {
  guide = await followGuide("tenant-cells", cells);
  await guide.run("Create the ring");
  await routed();
});
afterAll(() => Promise.all([guide?.stack.stop(), ...cells.map((each) => each.stop())]));

test("tenants reach their cells, and a stranger reaches none", async () => {
  const answers = await Promise.all(["acme", "baguette", "strudel", "paella"].map((tenant) => visit(tenant)));
  expect(answers.map(({ shard, status }) => shard ?? status)).toEqual(["us-1", "eu-1", "eu-2", 404]);
  expect((await visit("paella", "/login")).status).toBe(200);
});

test("a failed cell takes only its own tenants with it", async () => {
  await cell("us-2").stop();
  expect((await visit("globex", "/secret")).status).toBe(502);
  expect(cells.flatMap(({ requests }) => requests)).not.toContain("GET /secret");
  expect((await visit("acme")).shard).toBe("us-1");
  for (let i = 0; i < 30; i++) expect((await visit("globex", "/login")).status).toBe(200);

  await guide.run("When a cell fails");
  await until("the cell is passed over", async () => (await visit("globex")).status === 503);
  await cell("us-2").restart();
  await guide.run("When it is back");
});

test("a new cell takes a new tenant and nobody else", async () => {
  await guide.run("Add a cell and a tenant");
  await routed();
  const answers = await Promise.all(["paella", "acme", "globex"].map((tenant) => visit(tenant)));
  expect(answers.map(({ shard }) => shard)).toEqual(["eu-3", "us-1", "us-2"]);
});

test("a tenant moves under live writes and loses none", async () => {
  const [from, to] = [cell("us-1"), cell("eu-3")];
  const acknowledged: string[] = [];
  const statuses = new Set<number>();
  let isWriting = true;
  const writer = (async () => {
    for (let i = 0; isWriting; i++) {
      const { status } = await visit("acme", "/", `note ${i}`);
      statuses.add(status);
      if (status === 200) acknowledged.push(`note ${i}`);
    }
  })();
  try {
    await guide.run("Stage a move");
    await until("a write is in", () => acknowledged.length > 0);
    await guide.run("Make the final copy");
    from.leaving.set("acme", { to: null });
    await until("a write is refused", () => statuses.has(503));
    expect((await visit("acme")).shard).toBe("us-1");
    expect((await visit("initech", "/", "a neighbour's note")).status).toBe(200);
    to.notes.acme = [...from.notes.acme!];
    from.leaving.set("acme", { to: "eu-3" });
    // The router still has the old pin.
    expect(await visit("acme")).toMatchObject({ status: 200, shard: "eu-3" });

    await guide.run("Commit the move");
    await routed();
    const before = acknowledged.length;
    await until("writes resume", () => acknowledged.length > before);
  } finally {
    isWriting = false;
    await writer;
  }
  expect([...statuses].sort()).toEqual([200, 503]);
  expect(JSON.parse((await visit("acme")).text)).toEqual(acknowledged);
});
