// What the runtime charges for the router's promises: a look at each header's name, three headers set,
// the cache bypassed and a timer.
const BYPASS_CACHE = { cacheTtl: -1, cacheLevel: "bypass" };

export default {
  async fetch({ url, method, headers: received }: Request, env: { ORIGIN: string }): Promise<Response> {
    const headers = new Headers(received);
    for (const name of received.keys()) if (name.startsWith("ringway-")) headers.delete(name);
    headers.set("ringway-route", 'ring="r", version=1, hash=1294001152, slot=1234, shard="s0"');
    headers.set("x-forwarded-host", "site0.example.com");
    headers.set("x-forwarded-proto", "http");
    const timer = setTimeout(() => {}, 60_000);
    const init = { method, headers, redirect: "manual", cf: BYPASS_CACHE } as const;
    const response = await fetch(env.ORIGIN + url.slice(url.indexOf("/", "https://".length)), init);
    clearTimeout(timer);
    return response;
  },
};
