// What surrounds every page: the way back, the age of the data, and what to show while there is none.
import type { ComponentChildren, JSX } from "preact";
import { useContext, useLayoutEffect, useRef } from "preact/hooks";
import { RINGS_LINK } from "./address.ts";
import { Notice } from "./parts/notice.tsx";
import { Time } from "./parts/time.tsx";
import { SessionContext } from "./session.ts";
import type { Live } from "./use-live.ts";

interface Props {
  readonly title: string;
  readonly live: Live<unknown>;
  readonly children: ComponentChildren;
}

export function Frame({ title, live, children }: Props): JSX.Element {
  const { isPaused, setPaused, signOut } = useContext(SessionContext);
  const main = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    document.title = `${title} · Ringway`;
    main.current!.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [title]);

  return (
    <>
      <header class="bar">
        <nav>
          <img src="/icon.svg" alt="" width="22" height="22" />
          <strong>Ringway</strong>
          <a href={RINGS_LINK}>Rings</a>
        </nav>
        {live.readAt !== undefined && (
          <p class="age">
            Updated <Time at={live.readAt} />
          </p>
        )}
        <button type="button" class="quiet" onClick={() => setPaused(!isPaused)}>
          {isPaused ? "Resume refresh" : "Pause refresh"}
        </button>
        <button type="button" class="quiet" onClick={() => signOut()}>
          Sign out
        </button>
      </header>
      <main ref={main} class="page" tabIndex={-1}>
        {live.failure && (
          <Notice tone="bad" title={live.data ? "This page is out of date." : "This page cannot be read."}>
            {live.failure}{" "}
            <button type="button" class="link" onClick={live.refresh}>
              Try again
            </button>
          </Notice>
        )}
        {!live.data && !live.failure && <p class="empty">Loading…</p>}
        {children}
      </main>
    </>
  );
}
