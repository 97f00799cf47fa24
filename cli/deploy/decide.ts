// What a deployment must keep of the one before it, and which secrets it has still to set.
import { randomBytes } from "node:crypto";
import { Failure } from "../failure.ts";
import { KV_BINDING, ROLES, type Role, SETTINGS_FILE } from "./configs.ts";
import type { Deployed } from "./wrangler.ts";

const SECRET_CHARS_MIN = 16;
const HOLDERS = { RINGWAY_TOKEN: ["control"], RINGWAY_SECRET: ROLES } as const;

export type Secrets = Record<string, string>;

export interface Worker {
  readonly name: string;
  /** What its new config binds. */
  readonly bindings: readonly string[];
  readonly deployed: Deployed | undefined;
}

export type Workers = Record<Role, Worker>;

/** The namespace that the Workers use now, whatever its title. Refuses what an upgrade would break, unless forced. */
export function keptNamespace(workers: Workers, force: boolean): string | undefined {
  const ids = new Set<string>();
  for (const { name, bindings, deployed } of Object.values(workers)) {
    if (!deployed) continue;
    const id = deployed.bindings.find((binding) => binding.name === KV_BINDING)?.namespace_id;
    if (id) ids.add(id);
    if (force) continue;
    if (!id)
      throw new Failure(
        `The account has a Worker "${name}" that is not Ringway's. Nothing was deployed.`,
        "Choose another --name, or add --force to replace it.",
      );
    const dropped = deployed.bindings.filter(
      (binding) => !binding.type.startsWith("secret_") && !bindings.includes(binding.name),
    );
    if (dropped.length > 0) {
      throw new Failure(
        `"${name}" would lose its bindings ${dropped.map((binding) => binding.name).join(", ")}. Nothing was deployed.`,
        `List them in ${SETTINGS_FILE} and run this from its folder, or add --force to drop them.`,
      );
    }
  }
  if (ids.size > 1 && !force) {
    throw new Failure(
      "The two Workers use different KV namespaces. Nothing was deployed.",
      "Add --force to give both the control plane's.",
    );
  }
  return [...ids][0];
}

/**
 * A secret that is set is never replaced. A missing one comes from `unfinished`, a run that stopped half-way,
 * else from the environment, else it is made.
 */
export function missingSecrets(
  workers: Workers,
  unfinished: Secrets,
  env: NodeJS.ProcessEnv,
): { made: Secrets; toSet: Record<Role, Secrets> } {
  const made = { ...unfinished };
  const toSet: Record<Role, Secrets> = { control: {}, router: {} };
  for (const [secret, holders] of Object.entries(HOLDERS)) {
    const lacking = holders.filter((role) => !workers[role].deployed?.secrets.includes(secret));
    if (lacking.length === 0) continue;
    let value = unfinished[secret] ?? env[secret];
    if (!value && lacking.length < holders.length) {
      throw new Failure(
        `"${workers[lacking[0]!].name}" lacks ${secret}, which both Workers must share, and Cloudflare never shows a secret. Nothing was deployed.`,
        `Run this again with its value in ${secret}. If that is lost, give both Workers a new one with "wrangler secret put".`,
      );
    }
    if (!value) value = made[secret] = randomBytes(32).toString("hex");
    if (value.length < SECRET_CHARS_MIN) {
      throw new Failure(
        `${secret} is too short for a public Worker. Nothing was deployed.`,
        `Use at least ${SECRET_CHARS_MIN} characters, or unset it to have one made.`,
      );
    }
    for (const role of lacking) toSet[role][secret] = value;
  }
  return { made, toSet };
}
