/** These alone are cached, and `fetch` takes no body for them. */
export function isGetOrHead(method: string): boolean {
  return method === "GET" || method === "HEAD";
}
