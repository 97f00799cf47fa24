import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { withCleanup } from "../cleanup.ts";
import { nameOf, ROLES, type Role, readSettings, type Settings, writeConfig } from "../deploy/configs.ts";
import { keptNamespace, missingSecrets, type Secrets, type Worker } from "../deploy/decide.ts";
import { Wrangler } from "../deploy/wrangler.ts";
import type { Terminal } from "../output/terminal.ts";

interface DeployInput {
  readonly name?: string;
  readonly config?: string;
  readonly dryRun?: boolean;
  readonly force?: boolean;
}

interface Deployment {
  readonly settings: Settings;
  /** Writes a Worker's config, and gives the names that it binds. */
  configure(role: Role, namespaceId?: string): string[];
  wrangler(role: Role): Wrangler;
}

export async function deploy(input: DeployInput, terminal: Terminal): Promise<void> {
  const settings = await readSettings(input, terminal);
  const dir = mkdtempSync(join(tmpdir(), "ringway-deploy-"));
  const configOf = (role: Role): string => join(dir, `${role}.json`);
  const deployment: Deployment = {
    settings,
    configure: (role, namespaceId) => writeConfig(configOf(role), role, settings, namespaceId),
    wrangler: (role) => new Wrangler(configOf(role), terminal.io.env),
  };
  await withCleanup(
    () => rmSync(dir, { recursive: true, force: true }),
    () => (input.dryRun ? rehearse(deployment, terminal) : perform(deployment, input, terminal)),
  );
}

async function rehearse({ settings, configure, wrangler }: Deployment, terminal: Terminal): Promise<void> {
  const configured = ROLES.map((role) => ({ role, name: nameOf(role, settings), bindings: configure(role) }));
  const workers = await Promise.all(
    configured.map(async (worker) => ({ ...worker, size: await wrangler(worker.role).build() })),
  );
  const [control, router] = workers.map(({ name }) => `"${name}"`);
  const steps = [
    `Read what ${control} and ${router} have now, if they exist (wrangler secret list, deployments status, versions view).`,
    `Keep their KV namespace, or else find or create "${settings.name}" (wrangler kv namespace list, create).`,
    `Deploy ${control}, with RINGWAY_TOKEN and RINGWAY_SECRET if it lacks them (wrangler deploy --secrets-file).`,
    `Deploy ${router}, with the same RINGWAY_SECRET if it lacks it (wrangler deploy --secrets-file).`,
    "Print the addresses, and any secret that was made.",
  ];
  terminal.result({ dryRun: true, workers, steps }, () => [
    ...workers.map(({ name, size, bindings }) => `Built ${name}: ${size}; binds ${bindings.join(", ")}`),
    "",
    "Nothing was sent to Cloudflare. Without --dry-run this would:",
    ...steps.map((step, i) => `  ${i + 1}. ${step}`),
  ]);
}

async function perform(
  { settings, configure, wrangler }: Deployment,
  input: DeployInput,
  terminal: Terminal,
): Promise<void> {
  const bindings = { control: configure("control"), router: configure("router") };
  const read = async (role: Role): Promise<Worker> => ({
    name: nameOf(role, settings),
    bindings: bindings[role],
    deployed: await wrangler(role).deployed(),
  });
  terminal.note("Reading what is deployed");
  // One at a time, since two runs of wrangler could both renew its login.
  const workers = { control: await read("control"), router: await read("router") };
  const kept = keptNamespace(workers, input.force ?? false);

  // Cloudflare never shows a secret again, so one that was made is kept on disk until it has been printed.
  const unfinished = join(dirname(input.config ?? "."), ".ringway", "deploy", `${settings.name}.json`);
  const earlier: Secrets = existsSync(unfinished) ? JSON.parse(readFileSync(unfinished, "utf8")) : {};
  const { made, toSet } = missingSecrets(workers, earlier, terminal.io.env);
  if (Object.keys(made).length > 0) keepPrivately(unfinished, made);

  const namespaceId =
    kept ??
    (await wrangler("control").findNamespace(settings.name)) ??
    (await wrangler("control").createNamespace(settings.name));
  terminal.note(`Using the KV namespace ${namespaceId}`);
  const addresses: Record<Role, string[]> = { control: [], router: [] };
  for (const role of ROLES) {
    const secrets = Object.keys(toSet[role]).map(
      (secret) => `${secret}${secret in made ? "" : " from the environment"}`,
    );
    terminal.note(
      `Deploying ${workers[role].name}${secrets.length > 0 ? `, with ${secrets.join(" and ")}` : ""}`,
    );
    configure(role, namespaceId);
    addresses[role] = await wrangler(role).deploy(toSet[role]);
  }

  terminal.result({ dryRun: false, namespaceId, addresses, secrets: made }, () => summary(addresses, made));
  rmSync(unfinished, { force: true });
}

function keepPrivately(path: string, secrets: Secrets): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(join(dirname(path), ".gitignore"), "*\n");
  writeFileSync(path, JSON.stringify(secrets), { mode: 0o600 });
}

function summary({ control, router }: Record<Role, string[]>, made: Secrets): string[] {
  const url = control.find((address) => address.startsWith("https://")) ?? "https://YOUR-ROUTE";
  const secrets = Object.entries(made).map(([name, value]) => `  export ${name}=${value}`);
  return [
    "",
    `  Router         ${router.join(", ")}`,
    `  Control plane  ${control.join(", ")}`,
    "",
    ...(secrets.length > 0
      ? ["Keep these in a safe place. They cannot be shown again:", ...secrets, ""]
      : []),
    "To work with it:",
    `  export RINGWAY_URL=${url}`,
    "  npx ringway status",
  ];
}
