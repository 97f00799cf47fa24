// The client's address. One address has one spelling, since each spelling would be another key.

export const CLIENT_IP_HEADER = "cf-connecting-ip";

const IPV4 = /^(?:(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)(?:\.(?!$)|$)){4}$/;
const MAPPED_IPV4 = /^::ffff:([\da-f]{1,4}):([\da-f]{1,4})$/;

export interface IpSource {
  readonly headers: Headers;
  /** The address that a trusted proxy has given. */
  readonly provenIp?: string;
  /** The client's address where no Cloudflare stands in front to name it. */
  readonly localIp?: string;
}

export function clientIpOf(source: IpSource): string | undefined {
  if (source.provenIp) return source.provenIp;
  const ip = source.headers.get(CLIENT_IP_HEADER);
  return ip?.includes(":") ? (parseIp(ip) ?? ip) : (ip ?? source.localIp);
}

/** IPv6 as RFC 5952 writes it, and IPv4 as itself even when mapped into IPv6. A port is dropped. */
export function parseIp(text: string): string | undefined {
  const bare = /^\[(.*)\](?::\d+)?$/.exec(text)?.[1] ?? text.replace(/^([\d.]+):\d+$/, "$1");
  if (IPV4.test(bare)) return bare;
  if (!/^[\da-f:.]+$/i.test(bare) || !URL.canParse(`http://[${bare}]`)) return undefined;
  const ip = new URL(`http://[${bare}]`).hostname.slice(1, -1);
  const groups = MAPPED_IPV4.exec(ip)
    ?.slice(1)
    .map((group) => Number.parseInt(group, 16));
  return groups ? groups.map((group) => `${group >> 8}.${group & 255}`).join(".") : ip;
}
