import { createContext } from "preact";

interface Session {
  readonly isPaused: boolean;
  setPaused(isPaused: boolean): void;
  signOut(reason?: string): void;
}

export const SessionContext = createContext<Session>(null!);
