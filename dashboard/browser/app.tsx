import type { JSX } from "preact";
import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import { useAddress } from "./address.ts";
import { ClientContext, clientFor } from "./api.ts";
import { Overview } from "./overview.tsx";
import { RingPage } from "./ring/page.tsx";
import { SessionContext } from "./session.ts";
import { SignIn } from "./sign-in.tsx";

// In session storage, so that the token outlives a reload but not the tab.
const TOKEN_ITEM = "ringway-token";

export function App(): JSX.Element {
  const address = useAddress();
  const [token, setToken] = useState(address.token || sessionStorage.getItem(TOKEN_ITEM));
  const [signedOutFor, setSignedOutFor] = useState<string>();
  const [isPaused, setPaused] = useState(false);
  const client = useMemo(() => (token ? clientFor(token) : undefined), [token]);

  useLayoutEffect(() => {
    if (address.token) setToken(address.token);
  }, [address]);
  useLayoutEffect(() => {
    if (token) sessionStorage.setItem(TOKEN_ITEM, token);
    else sessionStorage.removeItem(TOKEN_ITEM);
  }, [token]);

  if (!client) return <SignIn refusal={signedOutFor} onToken={setToken} />;

  const signOut = (reason?: string): void => {
    setSignedOutFor(reason);
    setToken(null);
  };
  return (
    <ClientContext.Provider key={token} value={client}>
      <SessionContext.Provider value={{ isPaused, setPaused, signOut }}>
        {address.ring ? (
          <RingPage key={address.ring} name={address.ring} />
        ) : (
          <Overview opensOnlyRing={address.isBare} />
        )}
      </SessionContext.Provider>
    </ClientContext.Provider>
  );
}
