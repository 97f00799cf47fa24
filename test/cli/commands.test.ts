// The command against both Workers on workerd.

import { once } from "node:events";
import { readFileSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { scratch } from "./run.ts";
import { STORE, shards, specOf, startSession } from "./session.ts";

const { stack, env, cli, json, create, versionOf } = await startSession();
const { dir, file } = scratch();

/** Runs each line, and holds all that was printed against a file. */
async function transcript(name: string, commands: string) {
  let text = "";
  for (const command of commands.trim().split(/\n\s*/)) {
    const { code, stdout, stderr } = await cli(
      command.replace(/\S+\.(jsonc?|ya?ml|csv|txt)\b/g, (each) => join(dir, each)),
    );
    text += `$ ringway ${command}\n${stdout}${stderr}${code ? `[exit ${code}]\n` : ""}\n`;
  }
  const steady = text
    .replaceAll(`${dir}/`, "")
    .replace(/\d{4}-\d\d-\d\dT[\d:]+Z/g, "YYYY-MM-DDThh:mm:ssZ")
    .replace(/\w+ published/g, "N published");
  await expect(steady).toMatchFileSnapshot(`transcripts/${name}.txt`);
}

/** Runs a command over connections that break, after the control plane has answered, whenever `breaks` says. */
async function throughRelay(command: string, breaks: (url: string) => boolean) {
  const relay = createServer(async (request, response) => {
    const { method, url, headers } = request;
    const sent = await buffer(request);
    const answer = await fetch(stack.adminUrl + url, { method, headers, body: sent.length ? sent : null });
    const body = await answer.text();
    if (breaks(url)) return response.destroy();
    response.writeHead(answer.status, { "content-type": answer.headers.get("content-type") }).end(body);
  });
  await once(relay.listen(0, "127.0.0.1"), "listening");
  const { code } = await cli(command, {
    env: { ...env, RINGWAY_URL: `http://127.0.0.1:${relay.address().port}` },
  });
  relay.close();
  return code;
}

describe("transcripts", () => {
  test("a cache ring, from its first plan to its deletion", () => {
    file("web.json", JSON.stringify(specOf("web")));
    file(
      "web.yaml",
      `mode: cache\nroutes: [web.test/*]\ntimeoutMs: 5000\nshards:\n${[..."abe"].map((id) => `  - { id: ${id}, url: "https://${id}.example.net" }\n`).join("")}`,
    );
    return transcript(
      "cache",
      `
      plan web -f web.json --detailed-exitcode
      apply web -f web.json
      apply web -f web.json --yes --reason launch
      plan web -f web.json --detailed-exitcode
      shard add web d https://d.example.net --weight 2 --zone fra -y
      shard add web d https://typo.example.net -y
      shard set web d --zone= --url https://new.example.net -y
      shard down web b -y
      status web
      locate web /users/1 /users/2 /users/3 007
      shard up web b -y
      shard remove web x -y
      shard remove web d --dry-run
      apply web -f web.yaml --if-version 1 -y
      apply web -f web.yaml -y
      apply web -f web.yaml -y --force
      rollback web 2 -y --force
      history web
      delete web -y
      delete web -y --force
      status web`,
    );
  });

  test("a store ring's manual handoff", async () => {
    await create("users", STORE);
    await transcript(
      "store",
      `
      shard add users d https://d.example.net -y
      pause users -y
      status users
      wait users
      resume users -y
      commit users -y
      commit users --fenced -y
      shard remove users a -y
      abort users -y
      abort users -y`,
    );
  });

  test("pins", async () => {
    await create("cells", { ...STORE, onUnpinned: "reject" });
    file("cells.csv", "\uFEFFTenant;Cell\r\n007;a\r\n\r\n__proto__;b\r\nacme;c\r\n");
    file("twice.csv", "key,shard\nx,a\nx,b\n");
    file("nowhere.csv", "key,shard\nx,a\ny,z\n");
    await transcript(
      "pins",
      `
      pin load cells cells.csv -y
      pin load cells twice.csv -y
      pin load cells nowhere.csv -y
      pin load cells cells.csv --column tenant --shard-column cell -y
      pin set cells 007 b -y
      pin pause cells 007 -y
      pin list cells
      pin commit cells 007 --fenced -y
      pin remove cells acme -y
      locate cells 007 7`,
    );
  });

  test("requests", async () => {
    await create("api", {
      key: ["{header:x-tenant}", "{json:/session}"],
      keyless: ["login.test/*"],
      onMissingKey: "reject",
    });
    await transcript(
      "requests",
      `
      locate --url https://api.test/orders -H x-tenant:acme
      locate --url https://api.test/chat -d {"session":"acme"}
      locate --url https://api.test/orders -H x-tenant:東京
      locate --url https://api.test/orders
      locate --url https://login.test/
      locate --url https://other.test/
      locate web --url https://api.test/
      locate api`,
    );
  });

  test("faulty specs", () => {
    file(
      "field.jsonc",
      '// A comment\r\n{\r\n  "mode": "cache",\r\n  "shards": [\r\n    { "id": "a", "url": "a.example.net" },\r\n    { "id": "b",\r\n      "wieght": 2 },\r\n  ]\r\n}',
    );
    file("field.yaml", "mode: cache\nshards:\n  - id: a\n    url: https://a.example.net\n    weight: -1\n");
    file("syntax.json", '{\n  "mode": "cache"\n  "shards": []\n}');
    file("syntax.yaml", "mode: cache\nshards:\n\t- id: a\n");
    file("twice.json", '{ "pins": { "k": "a",\n "k": "b" } }');
    file("twice.yaml", "pins:\n  k: a\n  k: b\n");
    file("empty.json", "\n");
    const names = [
      "field.jsonc",
      "field.yaml",
      "syntax.json",
      "syntax.yaml",
      "twice.json",
      "twice.yaml",
      "empty.json",
      "absent.json",
    ];
    return transcript("faulty-specs", names.map((name) => `plan bad -f ${name}`).join("\n"));
  });
});

describe("a change", () => {
  test("is made on a yes at a terminal, and not on a no", async () => {
    await create("ask");
    expect((await cli("shard down ask a", { answer: () => "n" })).code).toBe(1);
    expect(await versionOf("ask")).toBe(1);
    const { code, stdout } = await cli("shard down ask a", { answer: () => "y" });
    expect([code, await versionOf("ask")]).toEqual([0, 2]);
    expect(stdout).toContain("\u001b[33m  ~ shard a");
  });

  test("is refused if the ring changed while its plan was on the screen", async () => {
    await create("race");
    const answer = () => stack.admin("PATCH", "/v1/rings/race/shards/b", { weight: 2 }).then(() => "y");
    const { code, stderr } = await cli("shard remove race a", { answer });
    expect(stderr).toContain("is at version 2, so nothing was changed");
    expect([code, await versionOf("race")]).toEqual([1, 2]);
  });

  test("whose answer is lost is asked for again, and made once", async () => {
    await create("lost");
    let writes = 0;
    const code = await throughRelay(
      "shard remove lost a -y",
      (url) => !url.includes("dryRun") && writes++ === 0,
    );
    expect([code, writes, await versionOf("lost")]).toEqual([0, 2, 2]);
  });

  test("is still followed while the control plane cannot be reached", async () => {
    await create("outage");
    let polls = 0;
    const command = "shard remove outage a --steps 2 --every 10ms -y --wait";
    expect(await throughRelay(command, (url) => url.endsWith("status") && ++polls > 1 && polls < 5)).toBe(0);
    expect(polls).toBeGreaterThan(4);
  });

  test("in steps is followed to its end, to the deadline, or to an abort", async () => {
    await create("steps");
    const bar = await cli("shard add steps d https://d.example.net --steps 3 --every 150ms", {
      answer: () => "y",
    });
    expect(bar.stdout).toContain("Done.");
    expect(bar.stderr).toMatch(/\[[=-]{24}\] \d+%/);
    expect((await json("status steps")).shards).toHaveLength(4);

    const late = await cli("shard remove steps d --steps 2 --every 1h -y --wait --timeout 50ms");
    expect([late.code, late.stderr]).toEqual([1, expect.stringContaining("The change goes on")]);
    const waiting = cli("wait steps");
    await json("abort steps -y");
    expect(await waiting).toMatchObject({ code: 1, stderr: expect.stringContaining("aborted the change") });
  });

  test("lists every range that it moves", async () => {
    await create("ranges", { ...STORE, slotBits: 16 });
    const { plan } = await json("shard add ranges d https://d.example.net -y");
    expect(plan.moveCount).toBeGreaterThan(10_000);
    expect((await json("moves ranges")).moves).toHaveLength(plan.moveCount);
  });

  test("can demote a shard", async () => {
    await create("demote", { replicas: 2 });
    expect((await json("shard demote demote a -y")).plan).toMatchObject({
      moved: 0,
      ownersMoved: expect.closeTo(1 / 3, 1),
    });
  });
});

describe("a spec", () => {
  test.each(["start.jsonc", "start.yaml"])(
    "from init is valid, and is never overwritten: %s",
    async (name) => {
      const path = join(dir, name);
      await json(`init ${path} --mode store`);
      expect((await json(`plan start -f ${path}`)).plan.shards).toHaveLength(3);
      expect((await cli(`init ${path}`)).stderr).toContain("exists already");
    },
  );

  test("in YAML keeps ids, zones and pins as text", async () => {
    const stdin = `
      mode: cache
      routes: [text.test/*]
      shards:
        - &first { id: 007, url: "https://a.example.net", zone: 1.10, weight: 2 }
        - { <<: *first, id: 1e3, zone: true }
      pins: { 007: 007, 7: 1e3, null: 1e3, 12345678901234567890: 007 }`;
    expect((await cli("apply text -f - -y", { stdin })).stderr).toBe("");
    expect((await json("show text")).shards).toMatchObject([
      { id: "007", zone: "1.10", weight: 2 },
      { id: "1e3", zone: "true", weight: 2 },
    ]);
    expect((await json("pin list text")).pins).toEqual({
      "007": "007",
      7: "1e3",
      null: "1e3",
      "12345678901234567890": "007",
    });
  });

  test("from show changes nothing when it is applied", async () => {
    await create("round");
    const { stdout: stdin } = await cli("show round");
    expect((await cli("plan round -f - --detailed-exitcode", { stdin })).code).toBe(0);
  });
});

test("other people's text cannot steer the terminal", async () => {
  const text = "\u001b]0;title\u0007\u009b2J\u202e\r\nforged";
  await create("escapes", { pins: { [text]: "a" }, shards: [{ ...shards("a")[0], zone: text }] });
  await json(["shard", "set", "escapes", "a", "--weight", "2", "-y", "--reason", text]);
  const keys = file("escapes.jsonl", JSON.stringify({ key: text }));
  for (const command of [
    "status escapes",
    "history escapes",
    "pin list escapes",
    "pin list escapes --json",
    `locate escapes --file ${keys}`,
    `status ${text}`,
    text,
  ]) {
    const { stdout, stderr } = await cli(command);
    expect(stdout + stderr, command).not.toMatch(/[^\P{Cc}\n\t]|\u202e/u);
    expect(stdout, command).not.toMatch(/^forged/m);
  }
  expect((await json("pin list escapes")).pins).toEqual({ [text]: "a" });
});

test("a token is made, used within its scope, and revoked", async () => {
  await create("scoped");
  const { stdout } = await cli("token create reader --ring scoped --expires 1h");
  const as = { env: { ...env, RINGWAY_TOKEN: stdout } };
  expect((await cli("status scoped", as)).code).toBe(0);
  expect(JSON.parse((await cli("shard down scoped a -y --json", as)).stdout).error.code).toBe("forbidden");
  const [{ id }] = (await json("token list")).tokens;
  await json(`token revoke ${id}`);
  expect((await cli("status scoped", as)).stderr).toContain("Check that RINGWAY_TOKEN");
});

test.each([
  [{ RINGWAY_TOKEN: "" }, "RINGWAY_TOKEN is not set"],
  [{ RINGWAY_URL: "127.0.0.1:1" }, "not a plain http or https address"],
  [{ RINGWAY_URL: stack.routerUrl }, "not the router's"],
])("a wrong environment is named: %j", async (given, message) => {
  expect(await cli("status", { env: { ...env, ...given } })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(message),
  });
});

test("a backup brings back what was changed after it", async () => {
  await create("saved");
  const path = join(dir, "backup.json");
  await json(`backup ${path}`);
  expect(statSync(path).mode & 0o777).toBe(0o600);
  expect((await cli(`backup ${path}`)).stderr).toContain("exists already");
  expect(JSON.parse((await cli("backup")).stdout).rings).toEqual(
    JSON.parse(readFileSync(path, "utf8")).rings,
  );

  await json("shard remove saved a -y");
  await create("later");
  expect(
    (await cli(`restore ${file("cut.json", readFileSync(path).subarray(0, 5000))} -y --force`)).stderr,
  ).toContain("ends early");
  expect((await cli(`restore ${path} -y`)).stderr).toContain("needs --force");
  await json(`restore ${path} -y --force`);
  expect((await json("show saved")).shards).toHaveLength(3);
  expect((await json("status")).deleted).toContain("later");
});

test("pins that do not fit one request are loaded in several", async () => {
  await create("many");
  const rows = Array.from({ length: 450 }, (_, i) => `${String(i).padEnd(10_000, "x")},a\n`);
  const outcome = await json(`pin load many ${file("many.csv", `key,shard\n${rows.join("")}`)} -y`);
  expect(outcome).toMatchObject({ fromVersion: 1, version: 3, plan: { pinCount: 450 } });
  expect((await stack.admin("GET", "/v1/rings/many")).body.pinCount).toBe(450);
});
