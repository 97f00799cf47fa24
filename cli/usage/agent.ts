import { durationMs, nameList, option, type Usage, wholeNumber } from "./define.ts";

const RULES = [
  option("--key-column <name>", "the column that holds the tenant; every table with it is moved"),
  option("--table <table=column>", "another key column for one table; repeat for more", nameList),
  option("--shared <tables>", "the tables that you keep alike on every shard, with commas between", nameList),
];
const ASKING = [
  option("-y, --yes", "do not ask first; required where there is no terminal"),
  option("--dry-run", "show what would be done, and change nothing"),
];
const SHOP = "--key-column tenant_id --table tenants=id --shared plans,schema_migrations";

export const AGENT: readonly Usage[] = [
  {
    syntax: "agent",
    summary: "Reshard an application on PostgreSQL; each command reads DATABASE_URL",
    examples: [`agent check ${SHOP}`],
  },
  {
    syntax: "agent check",
    summary: "List what would move, and refuse what is unsafe; changes nothing",
    examples: [`agent check ${SHOP}`],
    options: RULES,
    load: async () => (await import("../agent/setup.ts")).check,
  },
  {
    syntax: "agent setup",
    summary: "Install the ringway schema and its triggers",
    examples: [`agent setup ${SHOP} --id-block 0`],
    options: [
      ...RULES,
      option(
        "--id-block <number>",
        "this shard's own stretch of every sequence: 0 for the first, then 1, 2, …",
        wholeNumber,
      ),
      ...ASKING,
    ],
    load: async () => (await import("../agent/setup.ts")).setup,
  },
  {
    syntax: "agent run",
    summary: "Proxy to one copy of the application; also reads RINGWAY_SHARD_TOKEN",
    examples: ["agent run --ring shop --id a --port 9001 --upstream http://127.0.0.1:3000"],
    options: [
      option("--ring <name>", "the ring").makeOptionMandatory(),
      option("--id <id>", "this shard").makeOptionMandatory(),
      option(
        "--port <port>",
        "where the router and other shards reach this agent",
        wholeNumber,
      ).makeOptionMandatory(),
      option("--upstream <url>", "the application").makeOptionMandatory(),
      option("--host <address>", "listen on this address alone"),
      option(
        "--settle <time>",
        "how long a new tenant must be quiet before it moves to its own shard",
        durationMs,
      ).default(5_000, "5s"),
    ],
    load: async () => (await import("../agent/run.ts")).run,
  },
  {
    syntax: "agent recover <key>",
    summary: "Bring a tenant that has left back from this shard's archive",
    examples: ["agent recover 42"],
    options: [...ASKING, option("--force", "leave out the columns that the tables no longer have")],
    load: async () => (await import("../agent/setup.ts")).recover,
  },
  {
    syntax: "agent remove",
    summary: "Take the schema and its triggers out again",
    examples: ["agent remove"],
    options: [...ASKING, option("--force", "also while an agent runs or a tenant is on its way")],
    load: async () => (await import("../agent/setup.ts")).remove,
  },
];
