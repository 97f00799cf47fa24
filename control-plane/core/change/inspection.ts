// Which changes the shards are asked about before they are made, and what becomes of the losses found.
import type { Loss, Proposed } from "../hooks.ts";
import { hasAutoHandoff, type Pending } from "../state/ring-state.ts";
import type { Proposal, Terms } from "./proposal.ts";

/** A call that names shards, and stages nothing of its own, offers that consent to whatever is pending. */
function askedBy({ after, asked = [] }: Proposal, { abandon = [] }: Terms): readonly Pending[] {
  return asked.length === 0 && abandon.length > 0 ? (after?.pending ?? []) : asked;
}

export function toInspect(proposal: Proposal, terms: Terms): Proposed | undefined {
  const { before, after, givesUpAll } = proposal;
  if (!before || !after || !hasAutoHandoff(before) || givesUpAll !== undefined) return undefined;
  const asked = askedBy(proposal, terms);
  if (asked.length === 0 && hasAutoHandoff(after)) return undefined;
  return { before, after, asked, abandon: terms.abandon ?? [], dryRun: terms.dryRun ?? false };
}

/** Whether `now` asks for nothing but what was inspected. */
export function covers(inspected: Proposed, now: Proposed | undefined): boolean {
  const known = new Set(subjectsOf(inspected));
  return now !== undefined && subjectsOf(now).every((subject) => known.has(subject));
}

function subjectsOf({ before, after, asked }: Proposed): string[] {
  const { replicas, writes, reads } = before.layout.spec;
  const subjects = asked.map((change) => {
    if (change.kind === "layout") return change.layout.spec;
    return change.kind === "pin" ? [change.key, change.pin] : [change.shard, change.url, change.binding];
  });
  return [[replicas, writes, reads, after.layout.spec.handoff], ...subjects].map((each) =>
    JSON.stringify(each),
  );
}

/** Notes the lost shards in the changes that are asked for. The gate then demands those that are not noted there yet. */
export function withConsent(
  proposal: Proposal,
  terms: Terms,
  losses: readonly Loss[],
): { proposal: Proposal; terms: Terms } {
  const { before, after, result, summary } = proposal;
  if (!after || losses.length === 0) return { proposal, terms };
  const asked = askedBy(proposal, terms);
  const lost = [...new Set(losses.map(({ shard }) => shard))];
  const given =
    asked.length > 0 ? lost.filter((id) => asked.every(({ abandoned }) => abandoned.includes(id))) : [];
  const allTerms = { ...terms, abandon: [...(terms.abandon ?? []), ...given] };
  if (asked.length === 0 || given.length === lost.length)
    return { proposal: { ...proposal, losses }, terms: allTerms };

  const amended = new Set(asked);
  const pending = after.pending.map((change) =>
    amended.has(change) ? { ...change, abandoned: [...new Set([...change.abandoned, ...lost])] } : change,
  );
  return {
    proposal: {
      ...proposal,
      after: { ...after, pending },
      losses,
      ...(result === "unchanged" && { result: "staged", action: "stage" }),
      summary: after === before ? "went on with what is staged" : summary,
    },
    terms: allTerms,
  };
}
