// What Cloudflare says in a shard's place: its error pages, its exceptions and its cache.

/** An error type of RFC 9209, section 2.3. */
export type Cause = keyof typeof NEVER_ARRIVED;

/** Whether the shard is sure not to have received the request. Workers VPC uses the same names. */
const NEVER_ARRIVED = {
  connection_limit_reached: true,
  connection_read_timeout: false,
  connection_refused: true,
  connection_terminated: false,
  // A 522 can also mean that the request was sent and never acknowledged.
  connection_timeout: false,
  connection_write_timeout: false,
  destination_ip_prohibited: true,
  destination_ip_unroutable: true,
  destination_not_found: true,
  destination_unavailable: true,
  dns_error: true,
  dns_timeout: true,
  http_protocol_error: false,
  http_response_incomplete: false,
  http_response_timeout: false,
  proxy_configuration_error: true,
  proxy_internal_error: false,
  tls_certificate_error: true,
  tls_protocol_error: true,
};

export interface GatewayFailure {
  readonly cause: Cause;
  readonly neverArrived: boolean;
}

const STATUS_CAUSES: Readonly<Record<number, Cause>> = {
  520: "http_protocol_error",
  521: "connection_refused",
  522: "connection_timeout",
  523: "destination_ip_unroutable",
  524: "http_response_timeout",
  525: "tls_protocol_error",
  526: "tls_certificate_error",
};

/** The longest of the plain texts that stand for an error, such as `error code: 1042`. */
const NOTICE_BYTES_MAX = 64;
/** Cloudflare's own error pages carry this date, also where they lack `cf-error-type`. */
const ERROR_PAGE_EXPIRES = "Thu, 01 Jan 1970 00:00:01 GMT";

/** False for nearly every response, which then needs no closer look. */
export function mayBeFailure(status: number): boolean {
  return status === 404 || status >= 500;
}

/** `undefined` for a shard's own answer, whose body stays unread. */
export async function failureIn(response: Response, method: string): Promise<GatewayFailure | undefined> {
  const { status, headers } = response;
  const cause = status > 599 ? "http_protocol_error" : STATUS_CAUSES[status];
  if (cause) return failure(cause);
  if (![404, 500, 502, 530].includes(status)) return undefined;

  const notice = await noticeOf(response);
  const code = headers.get("cf-error-type") ?? /^error code: (\d+)\s*$/.exec(notice)?.[1];
  const isErrorPage = headers.get("expires") === ERROR_PAGE_EXPIRES && headers.get("server") === "cloudflare";
  // 1033 is a Tunnel with no connector.
  if (status === 530) return failure(code === "1033" ? "destination_unavailable" : "dns_error");
  // A Tunnel says this both when its origin is down and when the origin broke off.
  if (status === 502) return code || isErrorPage ? failure("connection_terminated") : undefined;
  // Workers VPC has been seen to answer so, where its documentation says that it throws.
  if (status === 500) return notice.startsWith("ProxyError: ") ? namedFailure(notice) : undefined;
  // 1042 is a Worker of the same account, called without a binding. After a HEAD no body gives the number.
  const isWorker = code ? code === "1042" : isErrorPage && method === "HEAD";
  return isWorker ? failure("proxy_configuration_error") : undefined;
}

/** The runtime says the same of a refused connection and of a broken one. Only Workers VPC names the cause. */
export function failureOfThrown(error: unknown): GatewayFailure {
  return namedFailure(error instanceof Error ? error.message : "") ?? failure("connection_terminated");
}

function namedFailure(text: string): GatewayFailure | undefined {
  const name = /^(?:Error: )?(?:ProxyError: )?(\w+)/.exec(text)?.[1] ?? "";
  if (!Object.hasOwn(NEVER_ARRIVED, name)) return undefined;
  // Unlike a 522, this one is only about connecting.
  return name === "connection_timeout" ? { cause: name, neverArrived: true } : failure(name as Cause);
}

/** The caller has made as many calls as one invocation may. That says nothing about the shard. */
export function isCallLimit(error: unknown): boolean {
  return /too many (?:subrequests|api requests)|subrequest depth limit/i.test(String(error));
}

/** The body came from a cache, so the shard may have made it for another request. */
export function isFromCache(headers: Headers): boolean {
  const status = headers.get("cf-cache-status");
  return status !== null && /hit|stale|updating|revalidated/i.test(status);
}

function failure(cause: Cause): GatewayFailure {
  return { cause, neverArrived: NEVER_ARRIVED[cause] };
}

/** The start of a body that could be one of Cloudflare's plain notices, and otherwise nothing. */
async function noticeOf(response: Response): Promise<string> {
  const { headers } = response;
  const isPlain = (headers.get("content-type") ?? "text/plain").startsWith("text/plain");
  const isShort = Number(headers.get("content-length")) <= NOTICE_BYTES_MAX;
  if (!response.body || !isPlain || !isShort || headers.has("content-encoding")) return "";
  const reader = response.clone().body!.getReader();
  const { value } = await reader.read();
  // This settles only when the other copy ends, and that copy reports any error.
  reader.cancel().catch(() => {});
  return new TextDecoder().decode(value?.subarray(0, NOTICE_BYTES_MAX));
}
