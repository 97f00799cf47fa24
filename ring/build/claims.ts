import { canonicalRoute } from "../route.ts";
import type { Rules } from "../spec.ts";

const SCHEME_HOST_PATH = /^(https?:\/\/)?([^/]*)(.*)$/;

/**
 * The patterns by which requests reach a ring. A keyless route for any host means any of
 * the ring's own hosts: it must not draw other sites' requests to these shards.
 */
export function claimedRoutes({ routes, keyless }: Pick<Rules, "routes" | "keyless">): string[] {
  const split = (route: string): string[] => SCHEME_HOST_PATH.exec(canonicalRoute(route))!.slice(1);
  const sites = keyless.length > 0 ? routes.map(split) : [];
  const narrowed = keyless.flatMap((route) => {
    const [scheme, host, path] = split(route);
    return host === "*"
      ? sites.map(([siteScheme = "", site]) => `${scheme ?? siteScheme}${site}${path}`)
      : route;
  });
  return [...new Set([...routes, ...narrowed])];
}
