// Both Workers on miniflare, with the bindings of their wrangler.toml files. All of miniflare's options are here.
import { join } from "node:path";
import { build } from "esbuild";
import { Miniflare, type MiniflareOptions, type WorkerOptions } from "miniflare";
import { unstable_getMiniflareWorkerOptions, unstable_readConfig } from "wrangler";
import { packageRoot } from "../package-root.ts";
import { useOwnWorkerd } from "./runtime.ts";

// Here, since whatever runs a Worker gets its bundle or its options from this module.
useOwnWorkerd();

const HOST = "127.0.0.1";
const LOCAL_REFRESH_MS = 250;

export const ROUTER_CONFIG: string = join(packageRoot, "wrangler.toml");
export const CONTROL_CONFIG: string = join(packageRoot, "control-plane", "wrangler.toml");

export interface WorkersOptions {
  readonly token: string;
  readonly secret?: string;
  /** 0, the default, takes any free port. */
  readonly port?: number;
  readonly adminPort?: number;
  /** Without it, state lasts as long as the process. */
  readonly stateDir?: string;
  /** A last say on each Worker's options, and the chance to add Workers. */
  readonly adjust?: (router: WorkerOptions, control: WorkerOptions) => WorkerOptions[];
  readonly inspectorPort?: number;
  readonly handleRuntimeStdio?: MiniflareOptions["handleRuntimeStdio"];
}

export interface Workers {
  readonly routerUrl: string;
  readonly adminUrl: string;
  readonly miniflare: Miniflare;
  stop(): Promise<void>;
}

const bundles = new Map<string, Promise<string>>();

/** One ES module for workerd, made once a process. */
export function bundleWorker(main: string): Promise<string> {
  const bundle =
    bundles.get(main) ??
    build({
      entryPoints: [main],
      bundle: true,
      format: "esm",
      target: "es2024",
      conditions: ["workerd", "worker"],
      external: ["cloudflare:*"],
      write: false,
    }).then(({ outputFiles }) => outputFiles[0]!.text);
  bundles.set(main, bundle);
  return bundle;
}

/** `main` runs another entry point with the config's bindings. */
export async function workerOptions(
  configPath: string,
  bindings: Record<string, string>,
  port = 0,
  main?: string,
): Promise<WorkerOptions> {
  const config = unstable_readConfig({ config: configPath });
  const { workerOptions: configured } = unstable_getMiniflareWorkerOptions(config);
  const contents = await bundleWorker(main ?? config.main!);
  return {
    ...configured,
    name: config.name,
    modulesRoot: packageRoot,
    modules: [{ type: "ESModule", path: join(packageRoot, `${config.name}.js`), contents }],
    bindings: { ...configured.bindings, ...bindings },
    // miniflare's own port, and its outbound filter, put a Worker in the way that re-encodes and buffers bodies.
    unsafeDirectSockets: [{ host: HOST, port }],
    stripCfConnectingIp: false,
  };
}

export async function startWorkers(options: WorkersOptions): Promise<Workers> {
  const {
    token,
    secret,
    port,
    adminPort,
    stateDir,
    handleRuntimeStdio,
    adjust = (...both) => both,
  } = options;
  const shared = { RINGWAY_LOCAL: "true", ...(secret && { RINGWAY_SECRET: secret }) };
  const [router, control] = await Promise.all([
    workerOptions(ROUTER_CONFIG, { ...shared, RINGWAY_REFRESH_MS: String(LOCAL_REFRESH_MS) }, port),
    workerOptions(CONTROL_CONFIG, { ...shared, RINGWAY_TOKEN: token }, adminPort),
  ]);
  const miniflare = new Miniflare({
    host: HOST,
    // Otherwise it fetches sample request metadata from Cloudflare.
    cf: false,
    defaultPersistRoot: stateDir,
    inspectorPort: options.inspectorPort,
    handleRuntimeStdio,
    workers: adjust(router, control),
  });
  try {
    const urlOf = async ({ name }: WorkerOptions): Promise<string> =>
      (await miniflare.unsafeGetDirectURL(name)).origin;
    return {
      routerUrl: await urlOf(router),
      adminUrl: await urlOf(control),
      miniflare,
      stop: () => miniflare.dispose(),
    };
  } catch (error) {
    await miniflare.dispose().catch(() => {});
    throw error;
  }
}
