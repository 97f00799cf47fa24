import type { Handlers } from "../api/call.ts";
import type { trafficOperations } from "../contract/traffic.ts";
import type { Plane } from "../plane.ts";
import type { Job } from "../scheduler.ts";

const unbuilt = (): Response => new Response(null, { status: 501 });

export const trafficHandlers: Handlers<keyof typeof trafficOperations> = {
  "POST /v1/rings/{ring}/load": unbuilt,
  "POST /v1/rings/{ring}/rebalance": unbuilt,
  "GET /v1/metrics": unbuilt,
};
export const trafficJobs: readonly Job[] = [];

export async function receiveReport(_plane: Plane, _request: Request): Promise<Response> {
  return unbuilt();
}
