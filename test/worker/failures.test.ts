// What goes wrong between the router and a shard: who is blamed, what the client is told, and what is logged.
import { once } from "node:events";
import { buffer } from "node:stream/consumers";
import { parseList } from "structured-headers";
import { describe, expect, test } from "vitest";
import { eventually, KEYS, useRouter } from "./harness.ts";

/** Fails as a VPC binding does. */
const VPC = `export default { fetch(request) { throw new Error("ProxyError: " + new URL(request.url).hostname) } }`;

const router = useRouter({
  options: { serviceBindings: { VPC: "vpc" } },
  others: [{ name: "vpc", script: VPC, modules: true, compatibilityDate: "2026-04-01" }],
});
const causeOf = ({ headers }) => String(parseList(headers["proxy-status"])[0][1].get("error"));
const linesOf = (text: string) =>
  router.log.filter((line) => line.includes(text)).map((line) => JSON.parse(line.slice(line.indexOf("{"))));

describe("the runtime", () => {
  test.each([
    ["an ordinary request", "GET"],
    ["an upload that goes on", "PUT"],
  ])("a shard that dies in a chunked answer to %s breaks the transfer", async (_, method) => {
    const { open, shards } = await router.serve("a");
    shards.a.handler = (_, response) => response.write("part");
    const call = open("/k", { method }).on("error", () => {});
    method === "GET" ? call.end() : call.write("start");
    const [response] = await once(call, "response");
    shards.a.seen[0].socket.destroy();
    await expect(buffer(response)).rejects.toThrow("aborted");
  });

  test("an interim response is skipped", async () => {
    const { call, shards, keyOn } = await router.serve("ab");
    shards.a.handler = (_, response) => {
      response.writeEarlyHints({ link: "</a.css>; rel=preload" });
      response.end("a");
    };
    for (let i = 0; i < 7; i++)
      expect(await call(`/${keyOn("a")}`)).toMatchObject({ status: 200, text: "a" });
  });

  test("a status past 599 is an error of the router's own", async () => {
    const { call, shards } = await router.serve("a", { exposeShard: true });
    shards.a.answer(999);
    expect(await call("/k")).toMatchObject({ status: 502, code: "shard_failed" });
  });

  test.each([0, 1])(
    "a client that resets after %i failed calls ends the open one, and none follows",
    async (failed) => {
      const { begin, call, list, callCount } = await router.serve("abc");
      const open = [];
      for (const shard of list)
        shard.handler = ({ socket }) => (callCount() > failed ? open.push(socket) : socket.destroy());
      const client = begin("GET /k");
      await eventually(() => expect(open.length).toBe(1));
      client.resetAndDestroy();
      await eventually(() => expect(open[0].destroyed).toBe(true));
      // A retry would be sent as the call ends, and so ahead of these.
      for (const shard of list) shard.answer();
      for (let i = 0; i < 3; i++) await call("/later");
      expect(callCount()).toBe(failed + 1 + 3);
    },
  );
});

describe("a poisoned URL", () => {
  test.each([
    ["resets", (request) => request.socket.destroy(), 12, 60_000],
    ["hangs", () => {}, 6, 100],
  ])("that %s moves no other user", async (_, poison, repeats, timeoutMs) => {
    const { call, ring, list, republish } = await router.serve("abcd", {
      key: ["{header:x-user}"],
      timeoutMs,
    });
    for (const shard of list)
      shard.handler = (request, response) =>
        request.url === "/bad" ? poison(request) : response.end(shard.id);
    const as = (user: string, path: string) => call(path, { headers: { "x-user": user } });
    const answers = await Promise.all(Array.from({ length: repeats }, () => as("mallory", "/bad")));
    expect(answers.filter(({ status }) => status < 500)).toEqual([]);
    await republish({ timeoutMs: 60_000 });
    for (const user of KEYS.slice(0, 30)) expect((await as(user, "/")).text).toBe(ring.owner(user).id);
  });
});

describe("a connection that the shard closes as a request is sent on it", () => {
  const closesOnReuse = (shard) => {
    const used = new Set();
    shard.handler = ({ socket }, response) =>
      used.has(socket) ? socket.destroy() : used.add(socket) && response.end("a");
  };

  test.each(["store", "cache"] as const)("costs the only shard of a %s no read", async (mode) => {
    const { call, shards } = await router.serve("a", { mode });
    closesOnReuse(shards.a);
    for (let i = 0; i < 8; i++) expect((await call("/k")).text).toBe("a");
    expect(shards.a.seen.length).toBeGreaterThan(8);
  });

  test("never has a store's write sent twice", async () => {
    const { call, shards } = await router.serve("a", { mode: "store" });
    shards.a.crash();
    expect((await call("/k", { method: "PUT", body: "x" })).status).toBe(502);
    expect(shards.a.seen.length).toBe(1);
  });
});

describe("Cloudflare's own answers", () => {
  const page = { server: "cloudflare", expires: "Thu, 01 Jan 1970 00:00:01 GMT" };
  const html = { "content-type": "text/html" };

  test.each([
    [520, {}, "", "http_protocol_error"],
    [521, {}, "", "connection_refused"],
    [522, {}, "", "connection_timeout"],
    [523, {}, "", "destination_ip_unroutable"],
    [524, {}, "", "http_response_timeout"],
    [525, {}, "", "tls_protocol_error"],
    [526, {}, "", "tls_certificate_error"],
    [530, {}, "error code: 1016", "dns_error"],
    [530, { ...html, "cf-error-type": "1033" }, "<html>", "destination_unavailable"],
    [502, {}, "error code: 502\n", "connection_terminated"],
    [502, { ...page, ...html }, "<html>", "connection_terminated"],
    [500, {}, "ProxyError: connection_refused", "connection_refused"],
    [404, {}, "error code: 1042", "proxy_configuration_error"],
    [404, { ...html, "cf-error-type": "1042" }, "<html>", "proxy_configuration_error"],
  ])("%i %j %j is reported and logged as %s", async (status, headers, text, cause) => {
    const { call, shards, name, version } = await router.serve("a", { mode: "store" });
    shards.a.answer(status, headers, text);
    const answer = await call("/secret-key", { method: "POST", headers: { authorization: "secret-token" } });
    const { requestId, code } = answer.problem;
    expect([causeOf(answer), answer.headers["ringway-request-id"]]).toEqual([cause, requestId]);
    await eventually(() =>
      expect(linesOf(requestId)).toMatchObject([
        { ring: name, version, shard: "a", attempts: 1, status: answer.status, code, cause },
      ]),
    );
    expect(JSON.stringify(linesOf(requestId))).not.toMatch(/secret|127\.0/);
  });

  test.each([
    [404, {}, "no such key"],
    [404, { "content-length": 16 }, "error code: 1234"],
    [404, {}, "x".repeat(100_000)],
    [500, { "content-type": "text/plain" }, "ProxyError: the app's own proxy is down"],
    [502, html, "<html>"],
    [502, { server: "cloudflare", "content-type": "application/json" }, "{}"],
  ])("a shard's own %i %j reaches the client, after one call", async (status, headers, text) => {
    const { call, list, callCount } = await router.serve("ab");
    for (const shard of list) shard.answer(status, headers, text);
    const answer = await call("/k");
    expect([answer.status, answer.text === text, callCount()]).toEqual([status, true, 1]);
    if (headers["content-length"]) expect(answer.headers["content-length"]).toBe("16");
  });

  test.each(["GET", "HEAD"])("error 1042 never counts as absent in a quorum of %ss", async (method) => {
    const { call, shards } = await router.serve("abc", { mode: "store", replicas: 3, writes: "majority" });
    for (const id of "ab") shards[id].answer(404, page, "error code: 1042");
    shards.c.answer(404);
    expect((await call("/k", { method })).status).toBe(503);
  });

  test("a dead Tunnel fails over, and once it is ejected, so do POSTs", async () => {
    const { call, shards, ring, name } = await router.serve("ab");
    const keys = KEYS.filter((key) => ring.owner(key).id === "a");
    shards.a.answer(502, { server: "cloudflare", ...html }, "A page of the zone's own");
    expect((await call(`/${keys[0]}`)).text).toBe("b");
    shards.a.answer(502, page, "error code: 502");
    expect((await call(`/${keys[0]}`, { method: "POST" })).code).toBe("shard_failed");
    for (const key of keys.slice(1, 5)) expect((await call(`/${key}`)).text).toBe("b");
    expect((await call(`/${keys[5]}`, { method: "POST" })).text).toBe("b");
    await eventually(() =>
      expect(linesOf(`"${name}"`)).toContainEqual(
        expect.objectContaining({ status: 200, shard: "b", attempts: 2, cause: "connection_terminated" }),
      ),
    );
  });

  test.each([
    ["connection_refused", 200],
    ["destination_unavailable", 200],
    ["dns_error", 200],
    ["connection_timeout", 200],
    ["connection_terminated", 502],
    ["unheard_of", 502],
  ])("a POST through a binding that throws %s gets %i", async (error, status) => {
    const { call, keyOn } = await router.serve("ab", {}, { a: { url: `http://${error}`, binding: "VPC" } });
    expect((await call(`/${keyOn("a")}`, { method: "POST", body: "x" })).status).toBe(status);
  });
});

test("an error takes Cloudflare's id for the request, and nothing else that a client sends as one", async () => {
  const idFor = async (ray: string) =>
    (await router.call("/", { headers: { "cf-ray": ray } })).problem.requestId;
  expect(await idFor("8f1c2d3e4f5a6b7c-AMS")).toBe("8f1c2d3e4f5a6b7c-AMS");
  expect(await idFor('", "forged')).toMatch(/^[\da-f-]{36}$/);
});
