// The router inside a Hono app, keyed on the tenant in a verified JWT.
import { Hono } from "hono";
import { verify } from "hono/jwt";
// In your own project, import these from "ringway/worker".
import { createRouter, type RouterEnv } from "../../worker/index.ts";

interface Env extends RouterEnv {
  readonly JWT_SECRET: string;
}

const router = createRouter<Env>({
  async key(request, { env }) {
    const token = request.headers.get("authorization")?.replace(/^bearer /i, "") ?? "";
    const claims = await verify(token, env.JWT_SECRET, "HS256").catch(() => undefined);
    if (typeof claims?.tenant === "string" && claims.tenant !== "") return claims.tenant;
    return new Response("Sign in first.\n", { status: 401, headers: { "www-authenticate": "Bearer" } });
  },
});

const app = new Hono<{ Bindings: Env }>();
app.get("/about", (c) => c.text("Served by the app itself.\n"));
app.all("*", (c) => router.fetch(c.req.raw, c.env, c.executionCtx));

export default app;
