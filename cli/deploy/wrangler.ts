// The calls that a deployment makes of wrangler, which holds the account's credentials and speaks to Cloudflare.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFile, rm, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { stripVTControlCharacters } from "node:util";
import { Failure } from "../failure.ts";

const PROGRAM = join(
  dirname(createRequire(import.meta.url).resolve("wrangler/package.json")),
  "bin",
  "wrangler.js",
);

const OWN_ENV = {
  // The banner also asks npm for the newest version.
  WRANGLER_HIDE_BANNER: "true",
  // Answers are printed at this level.
  WRANGLER_LOG: "log",
  // Each of these would deploy under another name, and the first would give both Workers the same one.
  WRANGLER_CI_OVERRIDE_NAME: undefined,
  CLOUDFLARE_ENV: undefined,
};

export interface Binding {
  readonly name: string;
  readonly type: string;
  readonly namespace_id?: string;
}

/** A Worker as Cloudflare has it now. */
export interface Deployed {
  readonly secrets: readonly string[];
  readonly bindings: readonly Binding[];
}

/** wrangler, for the Worker of one config file. The files that it needs are kept beside that one. */
export class Wrangler {
  readonly #config: string;
  readonly #env: NodeJS.ProcessEnv;

  constructor(config: string, env: NodeJS.ProcessEnv) {
    this.#config = config;
    this.#env = {
      WRANGLER_SEND_METRICS: "false",
      ...env,
      ...OWN_ENV,
      WRANGLER_OUTPUT_FILE_PATH: `${config}.log`,
    };
  }

  async findNamespace(title: string): Promise<string | undefined> {
    const namespaces = await this.#json<{ id: string; title: string }[]>("kv", "namespace", "list");
    return namespaces.find((namespace) => namespace.title === title)?.id;
  }

  async createNamespace(title: string): Promise<string> {
    const said = await this.#run("kv", "namespace", "create", title, "--no-update-config");
    const id = /"id": "(\w+)"/.exec(said)?.[1];
    if (!id) throw new Failure(`wrangler did not give the new namespace's id:\n${said}`, "Run this again.");
    return id;
  }

  /** Undefined only when Cloudflare says that there is no such Worker. */
  async deployed(): Promise<Deployed | undefined> {
    const secrets = await this.#json<{ name: string }[]>("secret", "list", "--format=json").catch(
      (error: Error) => {
        if (!/Worker "[\w-]+" not found/.test(error.message)) throw error;
      },
    );
    if (!secrets) return undefined;
    const { versions } = await this.#json<{ versions: { version_id: string }[] }>(
      "deployments",
      "status",
      "--json",
    );
    const { resources } = await this.#json<{ resources: { bindings: Binding[] } }>(
      "versions",
      "view",
      versions[0]!.version_id,
      "--json",
    );
    return { secrets: secrets.map(({ name }) => name), bindings: resources.bindings };
  }

  /** Gives the bundle's size, in wrangler's words. */
  async build(): Promise<string> {
    return /Total Upload: (.*)/.exec(await this.#deploy("--dry-run"))?.[1] ?? "built";
  }

  /** Secrets go up with the code, so the Worker never runs without them. Others that it has are kept. Gives its addresses. */
  async deploy(secrets: Record<string, string>): Promise<string[]> {
    const [secretsFile, log] = [`${this.#config}.secrets`, this.#env.WRANGLER_OUTPUT_FILE_PATH!];
    await writeFile(secretsFile, JSON.stringify(secrets), { mode: 0o600 });
    await rm(log, { force: true });
    const said = await this.#deploy("--secrets-file", secretsFile);
    const entries = (await readFile(log, "utf8"))
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    const result = entries.find(({ type }) => type === "deploy");
    // It also exits with 0 when it gives up, or is killed.
    if (!result?.version_id)
      throw new Failure(`wrangler stopped before it had deployed:\n${said}`, "Run this again.");
    return result.targets ?? [];
  }

  #deploy(...args: string[]): Promise<string> {
    // Otherwise, in the folder of a framework's project, wrangler hands over to that framework's own deployment.
    return this.#run("deploy", "--no-experimental-autoconfig", ...args);
  }

  async #json<Answer>(...args: string[]): Promise<Answer> {
    const said = await this.#run(...args);
    // Notices may come first.
    return JSON.parse(said.slice(said.search(/^[[{]/m)));
  }

  async #run(...args: string[]): Promise<string> {
    const child = spawn(process.execPath, [PROGRAM, ...args, "--config", this.#config], {
      env: this.#env,
      stdio: ["ignore", "pipe", "pipe"],
    });
    const [stdout, stderr, [code]] = await Promise.all([
      text(child.stdout),
      text(child.stderr),
      once(child, "close"),
    ]);
    if (code === 0) return stripVTControlCharacters(stdout);
    const said = stripVTControlCharacters(stderr || stdout).trim();
    throw new Failure(
      `"wrangler ${args.filter((arg) => /^[a-z]+$/.test(arg)).join(" ")}" failed:\n${said}`,
      said.includes("CLOUDFLARE_API_TOKEN")
        ? 'Sign in with "npx wrangler login", or set CLOUDFLARE_API_TOKEN, then run this again.'
        : "Mend that and run this again: it goes on from where it stopped.",
    );
  }
}
