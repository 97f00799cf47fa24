import { Hono } from "hono";

export const dashboard: Hono = new Hono();
