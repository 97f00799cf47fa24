import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";

export interface Origin {
  readonly url: string;
  stop(): Promise<void>;
}

/** nginx answering "ok" to everything, so that the origin is never what limits the rate. */
export async function startOrigin(): Promise<Origin> {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), "close");

  const directory = await mkdtemp(join(tmpdir(), "ringway-origin-"));
  const temporaryPaths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(
    (name) => `${name}_temp_path .;`,
  );
  await writeFile(
    join(directory, "nginx.conf"),
    `daemon off; master_process off; pid nginx.pid; events {}
    http {
      access_log off; keepalive_requests 100000000; large_client_header_buffers 4 32k; ${temporaryPaths.join(" ")}
      server { listen 127.0.0.1:${port}; return 200 "ok"; }
    }`,
  );
  const nginx = spawn("nginx", ["-p", directory, "-c", "nginx.conf", "-e", "stderr"], {
    stdio: "inherit",
    env: { PATH: `${process.env.PATH}:/usr/sbin` },
  });
  await once(nginx, "spawn");
  const url = `http://127.0.0.1:${port}`;
  while (!(await fetch(url).catch(() => undefined))) {
    if (nginx.exitCode !== null) throw new Error("nginx did not start");
    await setTimeout(20);
  }
  return {
    url,
    async stop() {
      nginx.kill();
      await rm(directory, { recursive: true });
    },
  };
}
