// The one way in which the dashboard changes a ring: perhaps a form, then a preview, then the write.
import { createContext, type JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Outcome } from "../../../client/index.ts";
import type { Change } from "./changes.ts";
import { Review } from "./review.tsx";

/** A form that makes a change out of what the operator enters. */
export interface Question {
  readonly title: string;
  form(propose: (change: Change) => void): JSX.Element;
}

export type Task = Change | Question;

/** Opens the dialog. */
export const BeginContext = createContext<(task: Task) => void>(null!);

interface Props {
  readonly task: Task;
  readonly ring: string;
  readonly isCache: boolean;
  onClose(outcome: Outcome | undefined): void;
}

export function ChangeDialog({ task, ring, isCache, onClose }: Props): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null);
  const outcome = useRef<Outcome | undefined>(undefined);
  const [change, setChange] = useState("send" in task ? task : undefined);
  const [isSending, setSending] = useState(false);
  const close = (): void => dialog.current?.close();

  useLayoutEffect(() => dialog.current!.showModal(), []);
  useLayoutEffect(
    () => dialog.current!.querySelector<HTMLElement>(change ? "h2" : "input")!.focus(),
    [change],
  );

  return (
    <dialog
      ref={dialog}
      aria-labelledby="dialog-title"
      onCancel={(event) => isSending && event.preventDefault()}
      onClose={() => onClose(outcome.current)}
    >
      <header>
        <h2 id="dialog-title" tabIndex={-1}>
          {(change ?? task).title}
        </h2>
        <button type="button" class="quiet" disabled={isSending} onClick={close}>
          Close
        </button>
      </header>
      {/* Hidden, not removed, so that going back finds what was typed. */}
      {"form" in task && <div hidden={change !== undefined}>{task.form(setChange)}</div>}
      {change && (
        <Review
          {...{ change, ring, isCache }}
          onSending={setSending}
          onBack={"form" in task ? () => setChange(undefined) : undefined}
          onDone={(done) => {
            outcome.current = done;
            close();
          }}
        />
      )}
    </dialog>
  );
}
