// Serves the dashboard's files. They hold no data: the page reads everything from the REST API.
import { Hono } from "hono";
import { etag } from "hono/etag";
import { secureHeaders } from "hono/secure-headers";
import { icon, page, script, styles } from "./assets.generated.ts";

const FILES = [
  ["/", "text/html", page],
  ["/dashboard.js", "text/javascript", script],
  ["/dashboard.css", "text/css", styles],
  ["/icon.svg", "image/svg+xml", icon],
] as const;

const secured = secureHeaders({
  contentSecurityPolicy: {
    defaultSrc: ["'none'"],
    scriptSrc: ["'self'"],
    styleSrc: ["'self'"],
    imgSrc: ["'self'"],
    connectSrc: ["'self'"],
    baseUri: ["'none'"],
    formAction: ["'none'"],
    frameAncestors: ["'none'"],
    // With no policy to make markup from a string, the browser itself keeps names as text.
    requireTrustedTypesFor: ["'script'"],
    trustedTypes: ["'none'"],
  },
  xFrameOptions: "DENY",
  // It would bind the operator's whole domain, which is theirs to decide.
  strictTransportSecurity: false,
});

export const dashboard: Hono = new Hono();

for (const [path, type, text] of FILES) {
  const headers = { "content-type": `${type}; charset=utf-8`, "cache-control": "no-cache" };
  dashboard.get(path, secured, etag(), (c) => c.body(text, 200, headers));
}
