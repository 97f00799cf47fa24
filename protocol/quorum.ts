// What the router and the shards must agree on about reads and writes to several holders.

export function isRead(method: string): boolean {
  return method === "GET" || method === "HEAD" || method === "OPTIONS";
}

export function majorityOf(count: number): number {
  return (count >> 1) + 1;
}
