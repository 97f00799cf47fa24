// All of the page's state that is worth a link lives in the fragment, which no server sees.
import { useEffect, useState } from "preact/hooks";

export const RINGS_LINK = "#rings";

export function ringLink(ring: string): string {
  return `#ring=${encodeURIComponent(ring)}`;
}

interface Address {
  readonly ring: string | null;
  readonly token: string | null;
  /** No page was asked for. */
  readonly isBare: boolean;
}

/** Takes a token out of the address bar as it reads it, so that it is not copied or bookmarked. */
function takeAddress(): Address {
  // A plus in a token is a plus, not a space.
  const fields = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B"));
  const token = fields.get("token");
  fields.delete("token");
  if (token !== null) history.replaceState(null, "", fields.size > 0 ? `#${fields}` : location.pathname);
  return { ring: fields.get("ring") || null, token, isBare: fields.size === 0 };
}

export function useAddress(): Address {
  const [address, setAddress] = useState(takeAddress);
  useEffect(() => {
    const read = (): void => setAddress(takeAddress());
    addEventListener("hashchange", read);
    return () => removeEventListener("hashchange", read);
  }, []);
  return address;
}
