type Send = (url: string, init: RequestInit) => Promise<Response>;

/** Raw REST calls, which do not throw when they are refused. */
export function adminCalls(url: string, token: string, send: Send) {
  return async (method: string, path: string, body?: unknown, headers?: Record<string, string>) => {
    const response = await send(url + path, {
      method,
      headers: { authorization: `Bearer ${token}`, ...headers },
      body: typeof body === "string" ? body : JSON.stringify(body),
    });
    const text = await response.text();
    const isJson = response.headers.get("content-type")?.includes("json");
    return { status: response.status, headers: response.headers, body: isJson ? JSON.parse(text) : text };
  };
}
