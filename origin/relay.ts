// A router that does not know of a change in the number of holders, or of one dropped without its vote,
// could count a quorum that is none. So a holder that it reaches gathers the true quorum itself.
import { STAMP_HEADER } from "../protocol/names.ts";
import { isRead } from "../protocol/quorum.ts";
import { readBody } from "./body.ts";
import { Refusal } from "./refusal.ts";

interface Relay {
  readonly holders: readonly string[];
  readonly needed: number;
  /** For a write that has none. */
  readonly stamp: string;
  send(request: Request, holder: string): Promise<Response>;
}

export async function relay(request: Request, { holders, needed, stamp, send }: Relay): Promise<Response> {
  const { url, method } = request;
  const body = isRead(method) ? null : await readBody(request);
  const headers = new Headers(request.headers);
  if (body && !headers.has(STAMP_HEADER)) headers.set(STAMP_HEADER, stamp);

  const pending = new Map(
    holders.map((holder) => {
      const answer = send(new Request(url, { method, headers, body }), holder).catch(() => undefined);
      return [holder, answer.then((response) => ({ holder, response }))];
    }),
  );
  const counted: Response[] = [];
  let refusal: Response | undefined;
  while (counted.length < needed && counted.length + pending.size >= needed) {
    const { holder, response } = await Promise.race(pending.values());
    pending.delete(holder);
    if (response && counts(method, response.status)) counted.push(response);
    else if (response && !refusal && response.status < 500 && response.status !== 421) refusal = response;
    else discard(response);
  }
  const chosen = counted.length < needed ? refusal : counted.reduce(newer);
  for (const response of [...counted, refusal]) if (response !== chosen) discard(response);
  for (const late of pending.values()) void late.then(({ response }) => discard(response));
  return (
    chosen ??
    new Refusal(
      502,
      "no_quorum",
      "too few holders answered; a write may have been applied in part",
    ).response()
  );
}

function counts(method: string, status: number): boolean {
  return status < 400 || ((status === 404 || status === 410) && (isRead(method) || method === "DELETE"));
}

function newer(left: Response, right: Response): Response {
  return (right.headers.get(STAMP_HEADER) ?? "") > (left.headers.get(STAMP_HEADER) ?? "") ? right : left;
}

function discard(response: Response | undefined): void {
  response?.body?.cancel().catch(() => {});
}
