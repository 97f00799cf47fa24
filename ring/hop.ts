/** The headers that `Connection` keeps to one hop. The runtime looks after `Upgrade` and `Keep-Alive`. */
export function hopHeaders(headers: Headers): string[] {
  const connection = headers.get("connection");
  // Nearly every message ends here.
  if (connection === null || connection === "keep-alive") return [];
  const names = connection.toLowerCase().match(/[\w-]+/g) ?? [];
  return names.filter((name) => !/^(?:upgrade|keep-alive|close)$/.test(name));
}
