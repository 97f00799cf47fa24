// Changes to pins. Each that moves data is staged by itself, beside other keys' moves.
import { pinChanges, planChange } from "../../../ring/build/plan.ts";
import { quoted, refuseIfAny } from "../../../ring/build/spec/fields.ts";
import { checked } from "../../../ring/build/spec/resolve.ts";
import { pinKeyError } from "../../../ring/build/spec/schema.ts";
import { Problem } from "../problem.ts";
import { type PendingPin, pendingLayout, pendingPins, type RingState } from "../state/ring-state.ts";
import { pinNeedsHandoff } from "./classify.ts";
import { withPins } from "./layouts.ts";
import { changed, type Intent, type Proposal, stagedBy, staging } from "./proposal.ts";
import { refuseIfMoving, withLive } from "./propose.ts";

const PIN_MOVES_MAX = 10_000;

/** A null pin removes the key's. */
type WantedPin = Pick<PendingPin, "key" | "pin">;

export function setPins(ring: RingState, wanted: readonly WantedPin[], intent: Intent): Proposal {
  const moving = new Map(pendingPins(ring).map((move) => [move.key, move]));
  for (const { key, pin } of wanted) {
    const detail = pinKeyError(key);
    if (detail !== undefined) refuseIfAny([{ pointer: "", detail }]);
    if (moving.has(key) && moving.get(key)?.pin !== pin) {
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
  if (plan.pinCount === 0) return changed(ring, ring, plan);

  const [repeated, added, atOnce]: [PendingPin[], PendingPin[], WantedPin[]] = [[], [], []];
  for (const change of pinChanges(live, target)) {
    const { key, pin } = change;
    const move = moving.get(key);
    if (move) repeated.push(move);
    else if (pinNeedsHandoff(ring, change))
      added.push({ kind: "pin", key, pin, paused: false, ...stagedBy(intent) });
    else atOnce.push(change);
  }
  if (added.length > 0 && pendingLayout(ring)) refuseIfMoving(ring);
  if (moving.size + added.length > PIN_MOVES_MAX) {
    throw new Problem(
      "limit_exceeded",
      "The limit is 10,000 pins being moved at a time. Apply a spec with the pins to move them as one change.",
    );
  }

  if (atOnce.length === plan.pinCount) return changed(ring, withLive(ring, target, plan), plan);
  if (repeated.length === plan.pinCount) return staging(ring, ring, plan, repeated);
  const layout = { ...live, pins: withPins(live.pins, atOnce) };
  const after = withLive(ring, layout, planChange(live, layout));
  return staging(ring, { ...after, pending: [...after.pending, ...added] }, plan, [...repeated, ...added]);
}

export function removePin(ring: RingState, key: string, intent: Intent): Proposal {
  if (!ring.layout.pins.has(key)) throw new Problem("pin_not_found", `${quoted(key)} has no pin.`);
  return setPins(ring, [{ key, pin: null }], intent);
}
