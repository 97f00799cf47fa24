import type { JSX } from "preact";
import type { RingList } from "./api.ts";
import { Notice } from "./parts/notice.tsx";

/** `pending` lasts a second or so after every change, so it is shown with the versions and gets no notice. */
export function PublishingNotice({ state, error }: RingList["publishing"]): JSX.Element | null {
  if (state === "failing") {
    return (
      <Notice tone="bad" title="Publishing is failing.">
        Changes are committed but have not reached KV, so routers keep the last snapshot. The control plane
        keeps trying. {error && <samp>{error}</samp>}
      </Notice>
    );
  }
  if (state !== "blocked") return null;
  return (
    <Notice tone="bad" title="Publishing is blocked.">
      Routers keep the snapshot in KV, and changes are refused. {error}
    </Notice>
  );
}
