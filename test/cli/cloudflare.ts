// The part of Cloudflare's API that wrangler calls to deploy, on loopback. Its shapes follow wrangler's source.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";

const ACCOUNT = "0123456789abcdef0123456789abcdef";
const API_TOKEN = "mock-api-token";

interface Script {
  version: string;
  bindings: { name: string; type: string; [field: string]: unknown }[];
  code: string;
  migrationTag?: string;
  routes?: unknown;
}

class Refused extends Error {
  constructor(
    readonly code: number,
    message: string,
    readonly status = 400,
  ) {
    super(message);
  }
}

export async function startCloudflare(home: string) {
  const namespaces: { id: string; title: string }[] = [];
  const scripts = new Map<string, Script>();
  const uploads = new Map<string, Script>();
  const state = { namespaces, scripts, unexpected: [] as string[], refuseUploadOf: "" };

  const find = (name: string) => {
    if (!scripts.has(name)) throw new Refused(10007, "This Worker does not exist on your account.", 404);
    return scripts.get(name)!;
  };

  async function upload(name: string, request: Request): Promise<Script> {
    if (name === state.refuseUploadOf) throw new Refused(10021, "The upload was refused.");
    const form = await request.formData();
    const metadata = JSON.parse(form.get("metadata") as string);
    const before = scripts.get(name);
    for (const { name: binding, type, namespace_id, script_name } of metadata.bindings) {
      if (type === "kv_namespace" && !namespaces.some(({ id }) => id === namespace_id))
        throw new Refused(10041, `${binding}: no such namespace`);
      if (script_name && !scripts.get(script_name)?.migrationTag)
        throw new Refused(10061, `${binding}: no such class`);
    }
    if (metadata.migrations && metadata.migrations.old_tag !== before?.migrationTag)
      throw new Refused(10079, "The migration's tag is wrong.");
    const given = new Set(metadata.bindings.map((binding) => binding.name));
    const kept =
      before?.bindings.filter(
        ({ name, type }) => metadata.keep_bindings?.includes(type) && !given.has(name),
      ) ?? [];
    return {
      ...before,
      version: randomUUID(),
      bindings: [...kept, ...metadata.bindings],
      code: await (form.get(metadata.main_module) as File).text(),
      migrationTag: metadata.migrations?.new_tag ?? before?.migrationTag,
    };
  }

  const calls: Record<string, (name: string, request: Request, url: URL) => unknown> = {
    "GET /storage/kv/namespaces": (_, __, url) =>
      Number(url.searchParams.get("page")) > 1 ? [] : namespaces,
    "POST /storage/kv/namespaces": async (_, request) => {
      const { title } = await request.json();
      if (namespaces.some((namespace) => namespace.title === title))
        throw new Refused(10014, "The title is taken.");
      namespaces.push({ id: randomUUID().replaceAll("-", ""), title });
      return namespaces.at(-1);
    },
    "GET /workers/subdomain": () => ({ subdomain: "acme" }),
    "GET /workers/scripts": () =>
      [...scripts].map(([id, script]) => ({ id, migration_tag: script.migrationTag })),
    "GET /workers/services/*": (name) =>
      find(name) && { default_environment: { script: { tag: name, last_deployed_from: "wrangler" } } },
    "PUT /workers/scripts/*": async (name, request) => ({
      deployment_id: scripts.set(name, await upload(name, request)).get(name)!.version,
    }),
    "POST /workers/scripts/*/versions": async (name, request) => {
      const script = await upload(name, request);
      uploads.set(script.version, script);
      return { id: script.version, resources: { script: { etag: "etag" } } };
    },
    "POST /workers/scripts/*/deployments": async (name, request) => {
      scripts.set(name, uploads.get((await request.json()).versions[0].version_id)!);
      return { id: randomUUID() };
    },
    "GET /workers/scripts/*/deployments": (name) => ({
      deployments: [{ versions: [{ version_id: find(name).version, percentage: 100 }] }],
    }),
    "GET /workers/scripts/*/versions/*": (name) => ({
      id: find(name).version,
      resources: { bindings: find(name).bindings.map(({ text: _, ...shown }) => shown) },
    }),
    "GET /workers/scripts/*/secrets": (name) =>
      find(name)
        .bindings.filter(({ type }) => type === "secret_text")
        .map(({ name, type }) => ({ name, type })),
    "GET /workers/scripts/*/settings": (name) => find(name) && { bindings: [] },
    "PATCH /workers/scripts/*/script-settings": () => ({}),
    "GET /workers/scripts/*/subdomain": () => ({ enabled: true, previews_enabled: false }),
    "POST /workers/scripts/*/subdomain": (_, request) => request.json(),
    "PUT /workers/scripts/*/routes": async (name, request) => (find(name).routes = await request.json()),
  };

  const server = createServer(async (incoming, response) => {
    const url = new URL(incoming.url!, "http://mock");
    const path = url.pathname.replace(`/accounts/${ACCOUNT}`, "");
    const name = path.split("/")[3] ?? "";
    const call = `${incoming.method} ${path.replace(/(scripts|services|versions)\/[^/]+/g, "$1/*")}`;
    const body = await buffer(incoming);
    const request = new Request(url, {
      method: "POST",
      headers: { "content-type": incoming.headers["content-type"] ?? "" },
      body,
    });
    response.setHeader("content-type", "application/json");
    try {
      if (incoming.headers.authorization !== `Bearer ${API_TOKEN}`)
        throw new Refused(10000, "Authentication error", 403);
      if (!calls[call])
        throw new Refused(7003, `No route for ${state.unexpected[state.unexpected.push(call) - 1]}`, 404);
      response.end(
        JSON.stringify({
          success: true,
          errors: [],
          messages: [],
          result: await calls[call](name, request, url),
        }),
      );
    } catch (error) {
      const { code, message, status = 400 } = error as Refused;
      response
        .writeHead(status)
        .end(JSON.stringify({ success: false, errors: [{ code, message }], messages: [], result: null }));
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  return Object.assign(state, {
    /** All that wrangler is given: no real credential, login or proxy reaches it. */
    env: {
      HOME: home,
      XDG_CONFIG_HOME: home,
      WRANGLER_CACHE_DIR: home,
      WRANGLER_SEND_METRICS: "false",
      CLOUDFLARE_API_BASE_URL: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
      CLOUDFLARE_API_TOKEN: API_TOKEN,
      CLOUDFLARE_ACCOUNT_ID: ACCOUNT,
    },
    stop: () => server.close(),
  });
}
