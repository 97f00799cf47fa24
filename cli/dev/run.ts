// `ringway dev`: both Workers on loopback until the process is told to stop.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { createClient } from "../../client/index.ts";
import { type Demo, demoToken, startDemo } from "./demo.ts";
import { startWorkers } from "./workers.ts";

const PARENT_PID = process.ppid;
const PARENT_POLL_MS = 300;

export interface DevOptions {
  readonly port: number;
  readonly adminPort: number;
  readonly state?: string;
  readonly demo?: boolean;
  readonly json?: boolean;
}

interface Addresses {
  readonly routerUrl: string;
  readonly adminUrl: string;
  /** Never the one from the environment, which may be good elsewhere too. */
  readonly token?: string;
  readonly stateDir: string;
}

export async function runDev({ port, adminPort, state, demo: wantsDemo, json }: DevOptions): Promise<void> {
  if (port !== 0 && port === adminPort)
    throw new Error(`--port and --admin-port are both ${port}. Give each its own.`);
  await requireFree(port, "--port");
  await requireFree(adminPort, "--admin-port");
  // The demo's ring claims every route, so by default it keeps out of the user's own state.
  const stateDir = resolve(state ?? join(".ringway", wantsDemo ? "demo" : "state"));
  await mkdir(stateDir, { recursive: true });
  const token = process.env.RINGWAY_TOKEN || (await madeToken(stateDir));

  let isReady = false;
  const { routerUrl, adminUrl, stop } = await startWorkers({
    token,
    secret: process.env.RINGWAY_SECRET,
    port,
    adminPort,
    stateDir,
    handleRuntimeStdio(...streams: Readable[]) {
      // Until then, the requests that fail are the demo's own, as it waits for its ring.
      const show = (line: string): unknown =>
        (isReady || !line.includes('"requestId"')) && console.error(line);
      for (const input of streams) createInterface({ input }).on("line", show);
    },
  });
  try {
    const client = createClient({ url: adminUrl, token });
    await client.call("GET /v1/rings");
    const demo = wantsDemo ? await startDemo(client, routerUrl) : undefined;
    const shown = process.env.RINGWAY_TOKEN ? demo && (await demoToken(client)) : token;
    const addresses = { routerUrl, adminUrl, stateDir, token: shown };
    isReady = true;
    console.log(json ? JSON.stringify(addresses) : welcome(addresses, demo));
    // miniflare's own handlers for SIGINT and SIGTERM end workerd and then this process.
    await Promise.race([once(process, "SIGHUP"), npmEnded()]);
    demo?.stop();
  } finally {
    await stop();
  }
}

/** A signal sent to `npm start` or `npx` alone ends the shell between us, and would leave this process behind. */
async function npmEnded(): Promise<void> {
  const isUnderNpm = ["start", "npx"].includes(process.env.npm_lifecycle_event ?? "");
  while (!isUnderNpm || process.ppid === PARENT_PID) await sleep(PARENT_POLL_MS, undefined, { ref: false });
}

/** Kept with the state, so that other terminals' exports and the dashboard's link outlive a restart. */
async function madeToken(stateDir: string): Promise<string> {
  const file = join(stateDir, "token");
  if (!existsSync(file)) await writeFile(file, randomBytes(16).toString("hex"), { mode: 0o600 });
  return (await readFile(file, "utf8")).trim();
}

/** workerd's own complaint names neither the port's purpose nor the flag. */
async function requireFree(port: number, flag: string): Promise<void> {
  const server = createServer().listen(port, "127.0.0.1");
  await once(server, "listening").catch((error: NodeJS.ErrnoException) => {
    throw new Error(
      `Port ${port} cannot be used (${error.code}). Stop what is using it, or choose another with ${flag}.`,
    );
  });
  await once(server.close(), "close");
}

function welcome({ routerUrl, adminUrl, token, stateDir }: Addresses, demo: Demo | undefined): string {
  const auth = `-H "Authorization: Bearer ${token}"`;
  const ring = `${adminUrl}/v1/rings/demo`;
  const next = demo
    ? [
        "Each path goes to its own shard, every time:",
        `  curl ${routerUrl}/users/1`,
        `  curl ${routerUrl}/users/2`,
        "Ask where keys go:",
        `  curl ${auth} ${ring}/locate -d '{"keys":["/users/1","/users/2"]}'`,
        "Add a fourth shard. A quarter of the keys move, all to it:",
        `  curl -s -X PUT ${auth} ${ring}/shards/d -d '{"url":"${demo.urlOf("d")}"}' | head -c 200; echo`,
      ]
    : [
        "In another terminal:",
        `  export RINGWAY_URL=${adminUrl}${token ? ` RINGWAY_TOKEN=${token}` : ""}`,
        "  npx ringway init",
      ];
  return [
    "Ringway is running. Ctrl-C stops it.",
    "",
    `  Router         ${routerUrl}`,
    `  Control plane  ${adminUrl}`,
    `  Dashboard      ${adminUrl}/${token ? `#token=${token}` : ""}`,
    `  Admin token    ${token ?? "from RINGWAY_TOKEN"}`,
    `  State          ${stateDir}`,
    "",
    ...next,
    "",
  ].join("\n");
}
