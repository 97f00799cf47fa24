// Changes to pins. Each that moves data is staged by itself, beside other keys' moves.
import { pinChanges, planChange } from "../../../ring/build/plan.ts";
import { quoted, refuseIfAny } from "../../../ring/build/spec/fields.ts";
import { checked } from "../../../ring/build/spec/resolve.ts";
import { pinKeyError } from "../../../ring/build/spec/schema.ts";
import { Problem } from "../problem.ts";
import type { PinMove } from "../state/record.ts";
import { hasAutoHandoff, type RingState } from "../state/ring-state.ts";
import type { Intent, Proposal } from "./proposal.ts";
import { pinMovesData, refuseIfBusy, releasedAfter, unchanged, withLive, withPins } from "./propose.ts";

const PIN_MOVES_MAX = 10_000;

/** A null pin removes the key's. */
export function setPins(
  ring: RingState,
  wanted: readonly Pick<PinMove, "key" | "pin">[],
  intent: Intent,
): Proposal {
  const pending = new Map(ring.pinMoves.map((move) => [move.key, move.pin]));
  for (const { key, pin } of wanted) {
    const detail = pinKeyError(key);
    if (detail !== undefined) refuseIfAny([{ pointer: "", detail }]);
    if (pending.has(key) && pending.get(key) !== pin) {
      throw new Problem(
        "handoff_pending",
        `${quoted(key)} is being moved already. Commit or abort that move first.`,
      );
    }
  }
  const live = ring.layout;
  const target = {
    ...live,
    pins: checked({ spec: live.spec, pins: withPins(live.pins, wanted) }, live).pins,
  };
  const plan = planChange(live, target);
  if (plan.pinCount === 0) return unchanged(ring, plan);

  const { version, at, author } = intent;
  const moves: PinMove[] = [];
  const atOnce: Pick<PinMove, "key" | "pin">[] = [];
  for (const change of pinChanges(live, target)) {
    const { key, pin } = change;
    if (pending.has(key)) continue;
    const isMove = live.spec.mode === "store" && (hasAutoHandoff(ring) || pinMovesData(ring, change));
    if (isMove) moves.push({ key, pin, version, at, ...author, paused: false });
    else atOnce.push(change);
  }
  if (moves.length > 0 && ring.staged) refuseIfBusy(ring);
  if (pending.size + moves.length > PIN_MOVES_MAX) {
    throw new Problem(
      "limit_exceeded",
      "The limit is 10,000 pins being moved at a time. Apply a spec with the pins to move them as one change.",
    );
  }

  const proposal = { before: ring, plan };
  if (atOnce.length === plan.pinCount)
    return { ...proposal, after: withLive(ring, target, plan), result: "changed", action: "change" };
  if (atOnce.length + moves.length === 0)
    return { ...proposal, after: ring, result: "staged", action: "stage" };
  const layout = { ...live, pins: withPins(live.pins, atOnce) };
  const after = {
    ...withLive(ring, layout, planChange(live, layout)),
    pinMoves: [...ring.pinMoves, ...moves],
  };
  return { ...proposal, after, result: "staged", action: "stage" };
}

export function removePin(ring: RingState, key: string, intent: Intent): Proposal {
  if (!ring.layout.pins.has(key)) throw new Problem("pin_not_found", `${quoted(key)} has no pin.`);
  return setPins(ring, [{ key, pin: null }], intent);
}

function requireMove(ring: RingState, key: string): PinMove {
  const move = ring.pinMoves.find((each) => each.key === key);
  if (!move) throw new Problem("no_handoff", `${quoted(key)} is not being moved.`);
  return move;
}

export function commitPins(ring: RingState, keys: readonly string[]): Proposal {
  const moves = new Set(keys.map((key) => requireMove(ring, key)));
  const layout = { ...ring.layout, pins: withPins(ring.layout.pins, [...moves]) };
  const plan = planChange(ring.layout, layout);
  const pinMoves = ring.pinMoves.filter((move) => !moves.has(move));
  const after = { ...ring, layout, pinMoves, released: releasedAfter(ring, plan.pins) };
  return { before: ring, after, plan, result: "changed", action: "commit" };
}

export function abortPin(ring: RingState, key: string): Proposal {
  const move = requireMove(ring, key);
  const after = { ...ring, pinMoves: ring.pinMoves.filter((each) => each !== move) };
  return {
    ...unchanged(ring),
    after,
    result: "changed",
    action: "abort",
    summary: `dropped the move of ${quoted(key)}`,
  };
}

export function pausePin(ring: RingState, key: string, paused: boolean): Proposal {
  const move = requireMove(ring, key);
  if (move.paused === paused) return unchanged(ring);
  const after = {
    ...ring,
    pinMoves: ring.pinMoves.map((each) => (each === move ? { ...move, paused } : each)),
  };
  return {
    ...unchanged(ring),
    after,
    result: "changed",
    action: paused ? "pause" : "resume",
    summary: `writes to ${quoted(key)}`,
  };
}
