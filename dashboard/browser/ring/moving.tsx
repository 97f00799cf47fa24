// Keys on their way: a handoff, a change in steps, pins being moved, and shards that change their address.
import type { JSX } from "preact";
import { useContext } from "preact/hooks";
import type { RingView, Status } from "../api.ts";
import { DECISION_NAMES, type Decision, decide } from "../change/changes.ts";
import { BeginContext } from "../change/dialog.tsx";
import { bytes, count, duration, some } from "../format.ts";
import { Card, Fact } from "../parts/card.tsx";
import { Notice, State } from "../parts/notice.tsx";
import { usePages } from "../parts/pager.tsx";
import { Time } from "../parts/time.tsx";

type Handoff = NonNullable<Status["handoff"]>;

const MOVES_A_PAGE = 5;
const TITLES = { manual: "Handoff waiting for you", auto: "Handoff in progress", steps: "Change in steps" };

/** What goes ahead by itself can only be stopped. */
function decisionsOn(isManual: boolean, paused: boolean): Decision[] {
  return isManual ? [paused ? "resume" : "pause", "abort", "commit"] : ["abort"];
}

export function HandoffCard({
  status,
  handoff,
}: {
  readonly status: Status;
  readonly handoff: Handoff;
}): JSX.Element {
  const { kind, paused, steps, slotsDone = 0, slotsTotal, arriving, leaving, timeLeftMs, error } = handoff;
  const decisions = decisionsOn(kind === "manual", paused);
  return (
    <Card title={TITLES[kind]} aside={<Decisions decisions={decisions} mode={status.mode} />}>
      {steps && <progress aria-label="Steps done" value={steps.done} max={steps.count} />}
      {slotsTotal !== undefined && <progress aria-label="Slots moved" value={slotsDone} max={slotsTotal} />}
      <dl class="facts inline">
        {slotsTotal === undefined ? (
          <Fact label="Slots to move">{count(handoff.slotsLeft)}</Fact>
        ) : (
          <Fact label="Slots moved">{`${count(slotsDone)} of ${count(slotsTotal)}`}</Fact>
        )}
        {handoff.bytes !== undefined && <Fact label="Copied">{bytes(handoff.bytes)}</Fact>}
        {timeLeftMs !== undefined && !error && (
          <Fact label="Time left">
            {timeLeftMs === null ? "Not yet known" : `About ${duration(timeLeftMs)}`}
          </Fact>
        )}
        {steps && <Fact label="Steps done">{`${steps.done} of ${steps.count}`}</Fact>}
        {steps && (
          <Fact label="Next step">
            <Time at={steps.nextAt} isDue />
          </Fact>
        )}
        {arriving.length > 0 && <Fact label="Arriving">{some(arriving)}</Fact>}
        {leaving.length > 0 && <Fact label="Leaving">{some(leaving)}</Fact>}
        {kind === "manual" && <Fact label="Writes to these keys">{paused ? "Paused" : "Flowing"}</Fact>}
        <Fact label={`Staged in version ${handoff.version}`}>
          <Time at={handoff.startedAt} />
        </Fact>
      </dl>
      {kind === "manual" && (
        <p class="note">
          Copy the hash ranges that <code>ringway moves {status.ring}</code> lists, pause writes for the final
          copy, make the old holders refuse those keys, then commit.
        </p>
      )}
      {error && (
        <Notice tone="warn" title="The last batch was put off, and will be tried again.">
          {error}
        </Notice>
      )}
    </Card>
  );
}

export function PinMoves({ status, ring }: RingView): JSX.Element {
  const { shown, pager } = usePages(status.pinMoves, MOVES_A_PAGE);
  return (
    <Card title="Pins being moved">
      <ul class="rows">
        {shown.map(({ key, from, to, paused, by, at }) => (
          <li key={key}>
            <div>
              <code>{key}</code> {from ?? "no shard"} → {to ?? "no shard"}{" "}
              {paused && <State tone="warn">Writes paused</State>}
              <p class="note">
                Staged by {by}, <Time at={at} />
              </p>
            </div>
            <Decisions
              decisions={decisionsOn(ring.spec.handoff === "manual", paused)}
              mode={status.mode}
              pin={key}
            />
          </li>
        ))}
      </ul>
      {pager}
    </Card>
  );
}

export function AddressMoves({ status }: { readonly status: Status }): JSX.Element {
  const { shown, pager } = usePages(status.addressMoves, MOVES_A_PAGE);
  return (
    <Card
      title="Shards moving to a new address"
      aside={<Decisions decisions={["abort"]} mode={status.mode} />}
    >
      <ul class="rows">
        {shown.map(({ shard, from, to, by, at, error }) => (
          <li key={shard}>
            <div>
              {shard}: <code>{from}</code> → <code>{to}</code>
              <p class="note">
                Staged by {by}, <Time at={at} />
              </p>
              {error && (
                <Notice tone="warn" title="It is held up.">
                  {error}
                </Notice>
              )}
            </div>
          </li>
        ))}
      </ul>
      <p class="note">
        Routers keep the old address until the new one has all the data.
        {status.handoff && " Abort drops the handoff too. To drop one move, set that shard's old URL again."}
      </p>
      {pager}
    </Card>
  );
}

interface DecisionsProps {
  readonly decisions: readonly Decision[];
  readonly mode: Status["mode"];
  readonly pin?: string;
}

function Decisions({ decisions, mode, pin }: DecisionsProps): JSX.Element {
  const begin = useContext(BeginContext);
  return (
    <span class="actions">
      {decisions.map((decision) => (
        <button
          key={decision}
          type="button"
          class={decision === "commit" ? "primary" : undefined}
          onClick={() => begin(decide(decision, mode, pin))}
        >
          {DECISION_NAMES[decision]}
        </button>
      ))}
    </span>
  );
}
