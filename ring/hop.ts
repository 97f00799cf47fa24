/** The headers that `Connection` keeps to one hop. The runtime looks after `Upgrade` and `Keep-Alive`. */
export function hopHeaders(headers: Headers): string[] {
  const names =
    headers
      .get("connection")
      ?.toLowerCase()
      .match(/[\w-]+/g) ?? [];
  return names.filter((name) => !/^(?:upgrade|keep-alive|close)$/.test(name));
}
