import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { Readable } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { request } from "undici";
import { expect, onTestFinished, test } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { hasher } from "../../ring/hash/index.ts";
import { startAgent } from "../support/postgres/processes.ts";
import { agentCommand, type TableRing, useRings } from "../support/postgres/shards.ts";
import { until } from "../support/stack.ts";

const startRing = useRings();

/** Tenant 1 is on a, and b has nothing. */
async function startPair() {
  const ring = await startRing({ rows: "insert into tenants default values" });
  await ring.create("a");
  await ring.change("PUT", "/shards/b", { url: (await ring.prepare("b")).spec.url, weight: 0 });
  await ring.settled().then(ring.routed);
  return ring;
}

/** As a router that has never heard of a move. */
async function headersOf(ring: TableRing, key = "1") {
  const { hash, seed } = (await ring.admin("GET", "/table")).body;
  const route = `ring="${ring.name}", version=1, hash=${hasher(hash, seed)(key) >>> 0}, key="${key}", auto`;
  return { "ringway-token": ring.shards.a!.token, "ringway-route": route };
}

test("requests and answers pass as they are, also when they are forwarded", async () => {
  const ring = await startPair();
  const [upload, download] = [randomBytes(12 << 20), gzipSync("text")];
  for (const { application } of Object.values(ring.shards)) {
    application.handler = async (incoming, response) => {
      const digest = createHash("md5")
        .update(await buffer(incoming))
        .digest("hex");
      const seen = JSON.stringify([
        incoming.method,
        incoming.url,
        digest,
        incoming.headers["x-mine"],
        incoming.headers["ringway-token"],
        incoming.headers["ringway-peer"],
      ]);
      response
        .writeHead(418, "Short And Stout", {
          "set-cookie": ["a=1", "b=2"],
          "content-encoding": "gzip",
          "x-seen": seen,
        })
        .end(download);
    };
  }
  for (const shard of "ab") {
    await ring.pin(1, shard).then(ring.settled);
    const headers = { ...(await headersOf(ring)), "x-mine": "\xe9" };
    const answer = await request(`${ring.shards.a!.spec.url}/x%2Fy//z?q=%20&q`, {
      method: "PATCH",
      headers,
      body: Readable.from([upload]),
    });
    const seen = [
      "PATCH",
      "/x%2Fy//z?q=%20&q",
      createHash("md5").update(upload).digest("hex"),
      "\xe9",
      null,
      null,
    ];
    expect(answer).toMatchObject({
      statusCode: 418,
      headers: { "x-shard": shard, "set-cookie": ["a=1", "b=2"], "content-encoding": "gzip" },
    });
    expect([JSON.parse(answer.headers["x-seen"] as string), await buffer(answer.body)]).toEqual([
      seen,
      download,
    ]);
  }
});

test("a cut answer arrives as cut, and a request without the token never reaches the application", async () => {
  const ring = await startPair();
  const { application, spec } = ring.shards.a!;
  application.handler = (_, response) => response.write("half", () => response.destroy());
  await expect(
    fetch(spec.url, { headers: await headersOf(ring) }).then((answer) => answer.text()),
  ).rejects.toThrow();
  application.requests.length = 0;
  expect((await fetch(`${spec.url}/x`)).status).toBe(401);
  expect(await ring.ask("01", "select")).toMatchObject({ status: 400, body: { code: "misspelled_key" } });
  expect(application.requests).toEqual([]);
});

test("a move closes the tenant's WebSocket and ends its event stream, and both come back at the new shard", async () => {
  const ring = await startPair();
  for (const { id, application } of Object.values(ring.shards)) {
    new WebSocketServer({ server: application.server }).on("connection", (socket) =>
      socket.on("message", (data) => socket.send(`${id} ${data}`)),
    );
    application.handler = (_, response) =>
      response.writeHead(200, { "content-type": "text/event-stream" }).write(`data: ${id}\n\n`);
  }
  const echo = async (key: number) => {
    const socket = new WebSocket(`${ring.url}/t/${key}`);
    onTestFinished(() => socket.terminate());
    await once(socket, "open");
    socket.send("x".repeat(70_000));
    const [data] = await once(socket, "message");
    return { socket, shard: `${data}`.length === 70_002 && `${data}`[0] };
  };
  const [moving, staying, events] = [await echo(1), await echo(2), await fetch(`${ring.url}/t/1`)];
  const closed = once(moving.socket, "close");
  await ring.pin(1, "b").then(ring.settled);
  expect([moving.shard, (await closed)[0], await events.text()]).toEqual(["a", 1012, "data: a\n\n"]);
  expect([(await echo(1)).shard, staying.socket.readyState]).toEqual(["b", WebSocket.OPEN]);
});

test("a slow write is waited for, and a download keeps its rows until it ends", async () => {
  const ring = await startPair();
  const a = ring.shards.a!;
  const { handler } = a.application;
  let [finish, download] = [() => {}, undefined];
  a.application.handler = async (incoming, response) => {
    download ??= response;
    if (download === response) return response.write("rows: ");
    await new Promise<void>((resolve) => (finish = resolve));
    handler!(incoming, response);
  };
  const reading = await fetch(`${ring.url}/t/1`);
  const writing = ring.ask(1, "insert into orders (tenant_id) values (1)");
  await until("the write has begun", () => a.application.requests.at(-1)?.startsWith("POST"));
  await ring.pin(1, "b");
  await ring.obstacle(/a slow write|a slow request/);
  finish();
  expect(await writing).toMatchObject({ status: 200, shard: "a" });
  await ring.settled();
  expect(await ring.shards.b!.value("select count(*)::int from orders")).toBe(1);
  await until("the old copy is released", () =>
    a.value("select state = 'spare' from ringway.keys where key = '1'"),
  );
  download!.end(
    `${await a.value("select count(*) from orders, pg_sleep(1.5)")} ${await a.value("select count(*) from orders")}`,
  );
  expect(await reading.text()).toBe("rows: 1 1");
  await ring.atRest();
});

test("a write that streams its answer is waited for to its end, and so is a tenant that it makes", async () => {
  const ring = await startPair();
  const { a, b } = ring.shards;
  let finish = () => {};
  a!.application.handler = async (incoming, response) => {
    response.writeHead(200, { "content-type": "text/event-stream" }).write("begun ");
    await new Promise<void>((resolve) => (finish = resolve));
    await a!.rows(await text(incoming));
    response.end("ended");
  };
  const writing = await fetch(`${ring.url}/t/1`, {
    method: "POST",
    body: "insert into orders (tenant_id) values (1)",
  });
  await ring.change("PATCH", "/pins", { pins: { 1: "b", 7: "b" } });
  await ring.obstacle(/a slow write/);
  finish();
  expect(await writing.text()).toBe("begun ended");
  await ring.settled();
  expect(await b!.value("select count(*)::int from orders")).toBe(1);

  const signingUp = await fetch(`${ring.url}/signup`, {
    method: "POST",
    body: "insert into tenants (id) values (7)",
  });
  finish();
  await signingUp.text();
  expect(await b!.value("select exists (select from ringway.keys where key = '7')")).toBe(true);
});

test("a GET that writes is not made twice, and is made again if it meets the fence", async () => {
  const ring = await startPair();
  const a = ring.shards.a!;
  const { handler } = a.application;
  const insert = (total: number) => `insert into orders (tenant_id, total) values (1, ${total})`;
  const moved = until("it has moved", () => ring.shards.b!.value("select ringway.holds(1)"));
  a.application.handler = async (incoming, response) => {
    if (incoming.url!.includes("sql")) return moved.then(() => handler!(incoming, response));
    await a.rows(insert(1));
    await ring.pin(1, "b").then(() => moved);
    response.end();
  };
  const late = fetch(`${ring.url}/t/1?sql=${insert(2)}`);
  await until("it has begun", () => a.application.requests.at(-1)?.includes("insert"));
  const answers = await Promise.all([fetch(`${ring.url}/t/1`), late]);
  expect(answers.map(({ status, headers }) => `${status} ${headers.get("x-shard")}`)).toEqual([
    "200 a",
    "200 b",
  ]);
  expect(await ring.shards.b!.column("select total from orders order by 1")).toEqual([1, 2]);
});

test("the command's health follows the application, and SIGTERM lets a running request end", async () => {
  const ring = await startPair();
  const { url, application, value } = ring.shards.a!;
  const agent = await startAgent(ring.name, "a", url, application.url);
  onTestFinished(() => void agent.kill());
  await expect(startAgent(ring.name, "z", url, application.url)).rejects.toThrow(/This database is shard a/);
  expect((await agentCommand({ url }, "remove", "--yes")).stderr).toContain("an agent is running");
  const health = async () => (await fetch(`${agent.url}/.ringway/health`)).status;
  expect([
    await health(),
    await application.stop().then(health),
    await application.restart().then(health),
  ]).toEqual([200, 503, 200]);

  const running = fetch(`${agent.url}/?sql=select 1 as one from pg_sleep(1)`, {
    headers: await headersOf(ring),
  });
  await until("it has arrived", () => application.requests.at(-1)?.includes("pg_sleep"));
  expect([await agent.kill("SIGTERM"), await (await running).json(), agent.log]).toEqual([
    0,
    [{ one: 1 }],
    "",
  ]);
  expect(await value("select count(*)::int from ringway.agents")).toBe(1);
});

test("a database that the ring has not enrolled takes no sign-up", async () => {
  const ring = await startPair();
  const { spec, token } = await ring.prepare("c");
  const route = (await fetch(`${ring.url}/signup?sql=select`)).headers.get("x-route")!;
  const answer = await fetch(spec.url, {
    method: "POST",
    headers: { "ringway-token": token, "ringway-route": route },
  });
  expect(await answer.json()).toMatchObject({ status: 503, code: "not_enrolled" });
});

test("a database that is put back as it was serves nothing, and one that only restarts serves again", async () => {
  const ring = await startPair();
  const a = ring.shards.a!;
  await ring.server.kill().then(ring.server.start);
  await until("it serves", async () => (await ring.ask(1, "select")).status === 200);

  const image = await a.rows("select * from ringway.state");
  const mark = "select value::int from ringway.state where name = 'mark'";
  const before = await a.value(mark);
  await a.rows("insert into orders (tenant_id) values (1)");
  await until("a job's write has raised the mark", async () => (await a.value(mark)) > before);
  await until("the witness knows", () =>
    ring.shards.b!.value(
      `select (value::json ->> 'mark')::int > ${before} from ringway.state where name = 'witnessed/a'`,
    ),
  );
  const rows = `json_populate_recordset(null::ringway.state, $$${JSON.stringify(image)}$$)`;
  await a.rows(
    `update ringway.shard set revision = (select max(revision) from ${rows}); delete from ringway.state; insert into ringway.state select * from ${rows}`,
  );
  await until("it refuses", async () => (await ring.ask(1, "select")).body.code === "outdated");
  expect(await ring.signUp("select")).toMatchObject({ status: 503 });
  await ring.verify(true, { abandon: ["a"] });
  await until("it serves", async () => (await ring.ask(1, "select")).status === 200);
});

test("two databases that change places serve nothing, and serve again once they are back", async () => {
  const ring = await startPair();
  const [a, b] = Object.values(ring.shards).map(({ name }) => name);
  const swap = () =>
    until("they are swapped", async () => {
      await ring.server.admin.query(
        `select pg_terminate_backend(pid) from pg_stat_activity where datname in ('${a}', '${b}')`,
      );
      const renames = [
        [a, "third"],
        [b, a],
        ["third", b],
      ].map(([from, to]) => `alter database ${from} rename to ${to}`);
      return ring.server.admin.query(renames.join(";")).catch(() => false);
    });
  const allow = (isAllowed: boolean) =>
    ring.server.admin.query(
      [a, b].map((name) => `alter database ${name} allow_connections ${isAllowed}`).join(";"),
    );
  await allow(false)
    .then(swap)
    .then(() => allow(true));
  expect((await ring.ask(1, "select from tenants")).status).toBe(503);
  await ring.verify();
  await ring.obstacle(/another shard or ring/);
  await allow(false)
    .then(swap)
    .then(() => allow(true));
  await until("it serves", async () => (await ring.ask(1, "select from tenants")).body.length === 1);
  expect(await ring.verify()).toMatchObject({ found: 0, unreachable: [] });
});
