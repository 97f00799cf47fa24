// Real clients, each against its real server: directly, and then through the router.
import { execFile, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer, json } from "node:stream/consumers";
import { promisify } from "node:util";
import { FileStore } from "@tus/file-store";
import { Server as TusServer } from "@tus/server";
import OpenAI from "openai";
import { Server as SocketServer } from "socket.io";
import { io } from "socket.io-client";
import { Upload } from "tus-js-client";
import { describe, expect, onTestFinished, test } from "vitest";
import { eventually, startShard, useRouter } from "./harness.ts";

const router = useRouter();

async function folder() {
  const path = await mkdtemp(join(tmpdir(), "ringway-clients-"));
  onTestFinished(() => rm(path, { recursive: true }));
  return path;
}

describe.each(["directly", "through the router"])("%s", (way) => {
  /** One server under `/base`, and the address at which a client finds it. */
  async function serve(rules = {}) {
    const shard = await startShard("a");
    const url = `${shard.url}/base`;
    if (way === "directly") return { shard, url };
    const shards = [{ id: "a", url }];
    await router.publish({
      app: { mode: "store", routes: ["127.0.0.1/*"], key: ["{ip}"], shards, ...rules },
    });
    return { shard, url: router.url().origin };
  }

  test("socket.io polls, upgrades, and carries events both ways", async () => {
    const { shard, url } = await serve();
    new SocketServer(shard.server, { path: "/base/socket.io" }).on("connection", (socket) =>
      socket.on("echo", (data, reply) => reply(data)).on("leave", () => socket.disconnect()),
    );
    const { origin, pathname } = new URL(`${url}/socket.io`);
    for (const [upgrade, transport] of [
      [false, "polling"],
      [true, "websocket"],
    ] as const) {
      const socket = io(origin, { path: pathname, upgrade, reconnection: false, forceNew: true });
      await eventually(() =>
        expect([socket.connected, socket.io.engine.transport.name]).toEqual([true, transport]),
      );
      const data = { text: "héllo", bytes: randomBytes(50_000) };
      expect(await socket.emitWithAck("echo", data)).toEqual(data);
      expect(await new Promise((resolve) => socket.on("disconnect", resolve).emit("leave"))).toBe(
        "io server disconnect",
      );
    }
  });

  test.each([false, true])(
    "tus resumes an upload where it began (forwarded headers: %s)",
    async (respectForwardedHeaders) => {
      const { shard, url } = await serve();
      const directory = await folder();
      const server = new TusServer({
        path: "/base/files",
        datastore: new FileStore({ directory }),
        respectForwardedHeaders,
      });
      shard.handler = (request, response) => server.handle(request, response);
      const file = randomBytes(4_000_000);
      const options = { endpoint: `${url}/files`, chunkSize: 1_500_000, retryDelays: null };
      const uploadUrl = await new Promise<string>((resolve, onError) => {
        const first = new Upload(file, {
          ...options,
          onError,
          onChunkComplete: () => first.abort().then(() => resolve(first.url)),
        });
        first.start();
      });
      await new Promise((onSuccess, onError) =>
        new Upload(file, { ...options, uploadUrl, onSuccess, onError }).start(),
      );
      expect(uploadUrl).toMatch(new RegExp(`^${url}/files/\\w+$`));
      expect((await readFile(join(directory, uploadUrl.split("/").at(-1)))).equals(file)).toBe(true);
    },
  );

  test("an OpenAI stream arrives token by token, stops when dropped, and fails when cut", async () => {
    const { shard, url } = await serve({ key: ["{json:/user}"] });
    const responses = [];
    const say = (content) =>
      responses.at(-1).write(`data: ${JSON.stringify({ choices: [{ delta: { content } }] })}\n\n`);
    shard.handler = async (request, response) => {
      const { user } = await json(request);
      responses.push(response.writeHead(200, { "content-type": "text/event-stream" }));
      say(user);
    };
    const client = new OpenAI({ baseURL: `${url}/v1`, apiKey: "none", maxRetries: 0 });
    /** Each step runs only once the token before it has arrived. */
    async function tokens(...steps) {
      const seen = [];
      for await (const chunk of await client.chat.completions.create({
        model: "m",
        messages: [],
        user: "ann",
        stream: true,
      })) {
        seen.push(chunk.choices[0].delta.content);
        if (steps.length === 0) break;
        steps.shift()();
      }
      return seen;
    }
    expect(
      await tokens(
        () => say("b"),
        () => responses[0].end("data: [DONE]\n\n"),
      ),
    ).toEqual(["ann", "b"]);
    await expect(tokens(() => responses[1].destroy())).rejects.toThrow("terminated");
    await tokens();
    await eventually(() => expect(say("more") && !responses[2].destroyed).toBe(false));
  });

  test("git pushes a pack too large to buffer, and clones it", async () => {
    const { shard, url } = await serve({ key: ["{segment:1}"] });
    const cwd = await folder();
    const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: "1", HOME: cwd };
    const git = (line: string) => promisify(execFile)("git", line.split(" "), { cwd, env });
    shard.handler = async (request, response) => {
      const [path, query = ""] = request.url.slice("/base".length).split("?");
      const cgi = {
        GIT_PROJECT_ROOT: cwd,
        GIT_HTTP_EXPORT_ALL: "1",
        GIT_PROTOCOL: request.headers["git-protocol"],
        REMOTE_USER: "test",
        REQUEST_METHOD: request.method,
        PATH_INFO: path,
        QUERY_STRING: query,
        CONTENT_TYPE: request.headers["content-type"],
        HTTP_CONTENT_ENCODING: request.headers["content-encoding"],
      };
      const backend = spawn("git", ["http-backend"], { env: { ...env, ...cgi } });
      request.pipe(backend.stdin.on("error", () => {}));
      const [output] = await Promise.all([buffer(backend.stdout), once(backend, "exit")]);
      const bodyAt = output.indexOf("\r\n\r\n");
      const headers = String(output.subarray(0, bodyAt))
        .split("\r\n")
        .map((line) => line.split(": "));
      response.writeHead(200, Object.fromEntries(headers)).end(output.subarray(bodyAt + 4));
    };
    const file = randomBytes(1_200_000);
    await git("init --bare -b main repo.git");
    await git("init -b main work");
    await writeFile(join(cwd, "work", "file"), file);
    await git("-C work add file");
    await git("-C work -c user.name=test -c user.email=test@example.test commit -m file");
    await git(`-C work push ${url}/repo.git main`);
    await git(`clone ${url}/repo.git copy`);
    expect((await readFile(join(cwd, "copy", "file"))).equals(file)).toBe(true);
  });
});
