// Clients and a job at work on the shop, and what each order may be after what they were told.
import { setTimeout as sleep } from "node:timers/promises";
import type { Send } from "../../../support/store/history.ts";
import type { TableShard } from "./shard.ts";

const CLIENTS = 3;
const THINK_MS = 15;

/** 0 stands for no row. A write whose answer was an error may land at any time. */
interface Order {
  id?: string;
  quantity: number;
  readonly maybe: Set<number>;
}

type Row = { id: string; item: string; quantity: number };

const pick = <T>(items: readonly T[]) => items[Math.floor(Math.random() * items.length)]!;

export class Orders {
  readonly faults: string[] = [];
  readonly errors: string[] = [];
  readonly tenants = new Map<string, Map<string, Order>>();
  requests = 0;
  jobWrites = 0;
  longestWriteMs = 0;
  #made = 0;
  #isOver = false;
  readonly #busy = new Set<string>();

  constructor(
    private readonly routers: readonly Send[],
    private readonly shards: readonly TableShard[],
    tenants: readonly string[],
  ) {
    for (const tenant of tenants) this.tenants.set(tenant, new Map());
  }

  async during(work: () => Promise<void>) {
    const repeat = async (step: () => Promise<void>) => {
      for (this.#isOver = false; !this.#isOver; await sleep(THINK_MS)) await step();
    };
    const loops = [
      repeat(() => this.#job()),
      ...Array.from({ length: CLIENTS }, () => repeat(() => this.#client())),
    ];
    await work().finally(() => {
      this.#isOver = true;
    });
    await Promise.all(loops);
  }

  /** At rest, every order is as it may be, once, on its tenant's owner. */
  async checkDatabases(owners: ReadonlyMap<string, string>) {
    const rows = await Promise.all(
      this.shards.map(async ({ id, database }) =>
        (await database.rows("select * from orders where item like 'o%'")).map((row) => ({
          ...row,
          shard: id,
        })),
      ),
    );
    for (const [tenant, orders] of this.tenants) {
      const own = rows.flat().filter((row) => row.tenant_id === tenant);
      if (own.some(({ shard }) => shard !== owners.get(tenant)))
        this.faults.push(`tenant ${tenant} has rows on the wrong shard`);
      this.#compare(tenant, own, orders, new Map());
    }
  }

  async #client() {
    if (Math.random() < 0.02) return this.#signUp();
    const tenant = pick([...this.tenants.keys()]);
    if (this.#busy.has(tenant)) return;
    this.#busy.add(tenant);
    const order = pick(
      [...this.tenants.get(tenant)!.values()].filter(
        ({ id, quantity, maybe }) => id && quantity > 0 && !maybe.has(0),
      ),
    );
    const roll = Math.random();
    if (roll < 0.4) await this.#read(tenant);
    else if (roll < 0.7 || !order) await this.#add(tenant);
    else await this.#change(tenant, order, roll < 0.9 ? ++this.#made : 0);
    this.#busy.delete(tenant);
  }

  async #signUp() {
    const { body } = await this.#send("POST", "/signup", { name: "new" });
    if (!body) return;
    this.#busy.add(body.id);
    this.tenants.set(body.id, new Map());
    await this.#add(body.id);
    this.#busy.delete(body.id);
  }

  #expect(tenant: string): [string, Order] {
    const [item, order] = [`o${++this.#made}`, { quantity: 0, maybe: new Set([1]) }];
    this.tenants.get(tenant)!.set(item, order);
    return [item, order];
  }

  async #add(tenant: string) {
    const [item, order] = this.#expect(tenant);
    const { body, text } = await this.#send("POST", `/tenants/${tenant}/orders`, { item });
    if (body) Object.assign(order, { id: body.id, quantity: 1, maybe: new Set() });
    if (text.includes("foreign key")) this.faults.push(`tenant ${tenant} was not found`);
  }

  async #change(tenant: string, order: Order, quantity: number) {
    const { body, status } = await this.#send(
      quantity > 0 ? "PUT" : "DELETE",
      `/tenants/${tenant}/orders/${order.id}`,
      quantity > 0 ? { quantity } : undefined,
    );
    if (body) order.quantity = quantity;
    else order.maybe.add(quantity);
    // The runtime sends a DELETE again if a pooled connection breaks.
    if (status === 404 && quantity > 0)
      this.faults.push(`order ${order.id} of tenant ${tenant} was not found`);
  }

  async #read(tenant: string) {
    const orders = this.tenants.get(tenant)!;
    const before = new Map(Array.from(orders, ([item, { quantity }]) => [item, quantity]));
    const { body } = await this.#send("GET", `/tenants/${tenant}/orders`);
    if (body)
      this.#compare(
        tenant,
        body.filter(({ item }: Row) => item.startsWith("o")),
        orders,
        new Map(Array.from(orders.keys(), (item) => [item, before.get(item) ?? 0])),
      );
  }

  #compare(tenant: string, rows: Row[], orders: Map<string, Order>, before: Map<string, number>) {
    const seen = new Map(rows.map(({ item, quantity }) => [item, quantity]));
    if (seen.size < rows.length || rows.some(({ item }) => !orders.has(item)))
      this.faults.push(`tenant ${tenant} has a doubled or foreign row`);
    for (const [item, { quantity, maybe }] of orders) {
      const found = seen.get(item) ?? 0;
      if (found !== quantity && found !== before.get(item) && !maybe.has(found))
        this.faults.push(`${item} of tenant ${tenant} is ${found}, not ${quantity}`);
    }
  }

  /** Tries every database, as a job that does not know where its tenant is. */
  async #job() {
    const tenant = pick([...this.tenants.keys()]);
    const [item, order] = this.#expect(tenant);
    let isUnknown = false;
    for (const { database } of this.shards) {
      const insert =
        "insert into orders (tenant_id, item) select id, $2 from tenants where id = $1 returning id";
      const [row] = await database.rows(insert, [tenant, item]).catch((error) => {
        isUnknown ||= !`${error.code}`.startsWith("RW");
        return [];
      });
      if (row) this.jobWrites += ++order.quantity;
      if (row || isUnknown) break;
    }
    if (!isUnknown) order.maybe.clear();
  }

  async #send(method: string, path: string, body?: object) {
    const startedAt = performance.now();
    this.requests++;
    const init = { method, body: body && JSON.stringify(body), signal: AbortSignal.timeout(40_000) };
    const [status, text] = await pick(this.routers)(path, init)
      .then(async (response) => [response.status, await response.text()] as const)
      .catch((error) => [0, `${error}`] as const);
    if (status !== 200) this.errors.push(`${method} ${path}: ${status} ${text}`);
    else if (method !== "GET" && path !== "/signup")
      this.longestWriteMs = Math.max(this.longestWriteMs, performance.now() - startedAt);
    return { status, text, body: status === 200 ? JSON.parse(text) : undefined };
  }
}
