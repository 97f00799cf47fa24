// Puts nginx and Ringway in front of the same shards, and checks that each request reaches the same one.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Pool } from "undici";
import { importNginx } from "../../cli/nginx/import.ts";
import { startStack, until } from "../support/stack.ts";
import { hasDotSegment, type OddRequest, oddRequests } from "./nginx/requests.ts";

const REQUESTS = Number(process.argv[2] ?? 100_000);
const CONNECTIONS = 16;
const SERVER_PARAMETERS = ["", "weight=3", "", "down", "weight=2", "", "", ""];
const STOPPED = 1;
/** Each is an upstream and a ring, reached by the host NAME.test. No key can be empty, since that has no fixed shard. */
const HASHES = {
  "request-uri": "$request_uri consistent",
  uri: "$uri consistent",
  modulo: "$scheme$proxy_host$uri$is_args$args",
  fields: '"$host $arg_id $cookie_sid $http_x_tenant" consistent',
  address: "$remote_addr consistent",
  "binary-address": "$binary_remote_addr",
};
const NAMES = Object.keys(HASHES);

function configFor(addresses: string[], socket: string): string {
  const servers = addresses.map((address, i) => `server ${address} ${SERVER_PARAMETERS[i]};`).join("\n");
  const sites = Object.entries(HASHES).map(
    ([name, hash]) => `upstream ${name} { hash ${hash};\n${servers}\nkeepalive ${CONNECTIONS}; }
      server { listen unix:${socket}; server_name ${name}.test; location / { proxy_pass http://${name}; } }`,
  );
  const temporaries = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(
    (kind) => `${kind}_temp_path tmp;`,
  );
  return `daemon off; master_process off; pid nginx.pid; events {}
    http { access_log off; ${temporaries.join(" ")}
      proxy_http_version 1.1; proxy_set_header Connection "";
      set_real_ip_from unix:; real_ip_header CF-Connecting-IP;
      ${sites.join("\n")} }`;
}

/** Node's parser rejects a URL that is not ASCII, and nginx passes those on, so they get the same answer. */
function shardServer(name: string): Server {
  return createServer((_, response) => response.end(name)).on("clientError", (_, socket) =>
    socket.end(`HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: ${name.length}\r\n\r\n${name}`),
  );
}

async function answer(
  pool: Pool,
  name: string,
  { target, hostSuffix, headers }: OddRequest,
): Promise<string> {
  const response = await pool.request({
    method: "GET",
    path: target,
    headers: { ...headers, host: name + hostSuffix },
  });
  const body = await response.body.text();
  return response.statusCode === 200 ? body : `status ${response.statusCode}`;
}

/** Prints one row, and says whether every request that both could see alike reached the same shard. */
async function compare(phase: string, nginx: Pool, ringway: Pool): Promise<boolean> {
  const counts = { same: 0, different: 0, rewritten: 0, refused: 0 };
  const reached = new Set<string>();
  const pending = oddRequests(REQUESTS).entries();
  const send = async (): Promise<void> => {
    for (const [i, request] of pending) {
      const name = NAMES[i % NAMES.length]!;
      const [theirs, ours] = await Promise.all([
        answer(nginx, name, request),
        answer(ringway, name, request),
      ]);
      if (theirs === "status 400") counts.refused++;
      else if (theirs === ours && ours.startsWith("shard")) counts.same++;
      else if (HASHES[name].includes("uri") && hasDotSegment(request.target)) counts.rewritten++;
      else if (++counts.different <= 10) console.error(name, JSON.stringify(request), { theirs, ours });
      if (ours.startsWith("shard")) reached.add(ours);
    }
  };
  await Promise.all(Array.from({ length: CONNECTIONS }, send));
  console.log(`| ${[phase, reached.size, ...Object.values(counts)].join(" | ")} |`);
  return counts.different === 0 && counts.same > 0;
}

const shards = SERVER_PARAMETERS.map((_, i) => shardServer(`shard ${i}`));
const prefix = mkdtempSync(join(tmpdir(), "ringway-nginx-"));
const [config, socket] = [join(prefix, "nginx.conf"), join(prefix, "nginx.sock")];
for (const shard of shards) await once(shard.listen(0, "127.0.0.1"), "listening");
const addresses = shards.map((shard) => `127.0.0.1:${(shard.address() as AddressInfo).port}`);
writeFileSync(config, configFor(addresses, socket));

const stack = await startStack();
const server = spawn("nginx", ["-p", prefix, "-c", config, "-e", "error.log"], {
  env: { PATH: `${process.env.PATH}:/usr/sbin` },
  stdio: "inherit",
});
try {
  await once(server, "spawn").catch((cause) => {
    throw new Error("this needs nginx installed (apt-get install nginx)", { cause });
  });
  await until("nginx listens", () => existsSync(socket));
  for (const name of NAMES) {
    const { spec } = importNginx(config, { upstream: name });
    const { status, body } = await stack.admin("PUT", `/v1/rings/${name}`, {
      ...spec,
      routes: [`${name}.test/*`],
    });
    if (status !== 201) throw new Error(`ring ${name} was refused: ${JSON.stringify(body)}`);
  }
  await stack.published();

  const nginx = new Pool("http://nginx", { connections: CONNECTIONS, connect: { socketPath: socket } });
  const ringway = new Pool(stack.routerUrl, { connections: CONNECTIONS });
  console.log(
    "| Shards | In use | Same shard | Different | Different: the runtime resolved a dot segment | 400 from nginx |",
  );
  console.log("| --- | --- | --- | --- | --- | --- |");
  const allUp = await compare("All up", nginx, ringway);
  shards[STOPPED]!.close().closeAllConnections();
  const oneStopped = await compare("One stopped", nginx, ringway);
  process.exitCode = allUp && oneStopped ? 0 : 1;
  await Promise.all([nginx.close(), ringway.close()]);
} finally {
  server.kill();
  await stack.stop();
  for (const shard of shards) shard.close().closeAllConnections();
  rmSync(prefix, { recursive: true, force: true });
}
