// A multi-tenant application that knows nothing of Ringway. It reads PORT and DATABASE_URL.
import { createServer, type IncomingMessage } from "node:http";
import { json } from "node:stream/consumers";
import pg from "pg";

const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
pool.on("error", (error) => console.error(error.message));

async function query(text: string, ...values: unknown[]): Promise<pg.QueryResultRow[]> {
  return (await pool.query(text, values)).rows;
}

/** Undefined means 404. */
async function answer(request: IncomingMessage): Promise<unknown> {
  const [, tenant, order] = /^\/tenants\/(\d+)\/orders(?:\/(\d+))?$/.exec(request.url ?? "") ?? [];
  const route = `${request.method} ${order ? "order" : tenant ? "orders" : request.url}`;
  const hasBody = request.method === "POST" || request.method === "PUT";
  const { name, item, quantity } = (hasBody ? await json(request) : {}) as Record<string, unknown>;
  switch (route) {
    case "POST /signup":
      return (await query("insert into tenants (name) values ($1) returning *", name))[0];
    case "GET orders":
      return query("select * from orders where tenant_id = $1 order by id", tenant);
    case "POST orders":
      return (
        await query("insert into orders (tenant_id, item) values ($1, $2) returning *", tenant, item)
      )[0];
    case "PUT order":
      return (
        await query(
          "update orders set quantity = $3 where tenant_id = $1 and id = $2 returning *",
          tenant,
          order,
          quantity,
        )
      )[0];
    case "DELETE order":
      return (
        await query("delete from orders where tenant_id = $1 and id = $2 returning *", tenant, order)
      )[0];
    default:
      return undefined;
  }
}

createServer(async (request, response) => {
  const body = await answer(request).catch((error: Error) => {
    response.statusCode = 500;
    return { error: error.message };
  });
  if (body === undefined) response.statusCode = 404;
  response
    .setHeader("content-type", "application/json")
    .end(`${JSON.stringify(body ?? { error: "not found" })}\n`);
}).listen(Number(process.env.PORT ?? 3000), "127.0.0.1");
