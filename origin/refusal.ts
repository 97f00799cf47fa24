/** The kit's own "no". */
export class Refusal extends Error {
  readonly status: number;
  readonly code: string;

  constructor(status: number, code: string, detail: string, options?: ErrorOptions) {
    super(detail, options);
    this.status = status;
    this.code = code;
  }

  response(): Response {
    const { status, code, message: detail } = this;
    const headers = new Headers({ "content-type": "application/problem+json", "cache-control": "no-store" });
    if (status === 503) headers.set("retry-after", "1");
    return new Response(JSON.stringify({ status, code, detail }), { status, headers });
  }
}

export function conflict(code: string, detail: string): Refusal {
  return new Refusal(409, code, detail);
}

export function unavailable(code: string, detail: string): Refusal {
  return new Refusal(503, code, detail);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
