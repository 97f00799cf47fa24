// Each Worker's config: the package's wrangler.toml, with the user's settings laid over it.
import { existsSync, writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import {
  experimental_readRawConfig,
  unstable_convertConfigBindingsToStartWorkerBindings,
  unstable_readConfig,
} from "wrangler";
import * as z from "zod";
import { fields, parseFields } from "../../ring/build/spec/fields.ts";
import { CONTROL_CONFIG, ROUTER_CONFIG } from "../dev/workers.ts";
import { Failure } from "../failure.ts";
import { readSpec } from "../files/spec.ts";
import type { Terminal } from "../output/terminal.ts";

export const SETTINGS_FILE = "ringway.deploy.jsonc";
export const KV_BINDING = "RINGWAY_KV";

/** In the order of deployment: the router binds the control plane's Durable Object. */
export const ROLES = ["control", "router"] as const;
export type Role = (typeof ROLES)[number];

type Config = Record<string, unknown>;

const reserved = (why: string): z.ZodOptional<z.ZodNever> => z.never(why).optional();
const workerName = z
  .string()
  .regex(/^[a-z\d]([a-z\d-]{0,44}[a-z\d])?$/, 'use up to 46 lower-case letters, digits and "-"');
const overlay = z
  .looseObject({
    name: reserved('set "name" at the top of this file'),
    env: reserved("use another file, with another name, for each environment"),
    main: reserved("deploy a Worker of your own with wrangler itself"),
  })
  .default({});
const settingsSchema = fields({
  name: workerName.default("ringway"),
  both: overlay,
  router: overlay,
  control: overlay,
});
export type Settings = z.output<typeof settingsSchema>;

export async function readSettings(
  { config, name }: { readonly config?: string; readonly name?: string },
  terminal: Terminal,
): Promise<Settings> {
  const path = config ?? (existsSync(SETTINGS_FILE) ? SETTINGS_FILE : undefined);
  const file = path === undefined ? undefined : await readSpec(path, terminal);
  const problem = workerName.optional().safeParse(name).error?.issues[0]?.message;
  if (problem) throw new Failure(`For --name, ${problem}.`);
  try {
    return { ...parseFields(settingsSchema, file?.spec ?? {}), ...(name && { name }) };
  } catch (error) {
    throw file?.explain(error) ?? error;
  }
}

export function nameOf(role: Role, { name }: Settings): string {
  return role === "router" ? name : `${name}-control`;
}

/** Lists are joined, objects are merged, and anything else is replaced. */
function merged(base: unknown, over: unknown): unknown {
  if (Array.isArray(base) && Array.isArray(over)) return [...base, ...over];
  if (!base || !over || typeof base !== "object" || typeof over !== "object") return over ?? base;
  const names = Object.keys({ ...base, ...over });
  return Object.fromEntries(
    names.map((name) => [name, merged((base as Config)[name], (over as Config)[name])]),
  );
}

/** Without `namespaceId`, the placeholder stays. Gives the names that the config binds. */
export function writeConfig(path: string, role: Role, settings: Settings, namespaceId?: string): string[] {
  const source = role === "router" ? ROUTER_CONFIG : CONTROL_CONFIG;
  const base = experimental_readRawConfig({ config: source }).rawConfig;
  base.name = nameOf(role, settings);
  base.main = resolve(dirname(source), base.main);
  for (const namespace of base.kv_namespaces) namespace.id = namespaceId ?? namespace.id;
  for (const binding of base.durable_objects.bindings) binding.script_name &&= nameOf("control", settings);
  writeFileSync(path, JSON.stringify([settings.both, settings[role]].reduce(merged, base)));
  try {
    return Object.keys(
      unstable_convertConfigBindingsToStartWorkerBindings(unstable_readConfig({ config: path })) ?? {},
    );
  } catch (error) {
    const [, ...problems] = (error as Error).message.split("\n");
    throw new Failure(
      `wrangler refuses the settings for "${role}":\n${problems.join("\n")}`,
      "Nothing was deployed. Mend the settings file and run this again.",
    );
  }
}
