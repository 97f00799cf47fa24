import type { Handlers } from "../api/call.ts";
import type { trafficOperations } from "../contract/traffic.ts";
import type { Plane } from "../plane.ts";
import type { Job } from "../scheduler.ts";

export const trafficHandlers: Handlers<keyof typeof trafficOperations> = {};
export const trafficJobs: readonly Job[] = [];

export async function receiveReport(_plane: Plane, _request: Request): Promise<Response> {
  return new Response(null, { status: 501 });
}
