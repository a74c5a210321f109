// Runs an operation on many objects of a release.
import pLimit from "p-limit";
import { sortByKind } from "../../helm/install-order.ts";
import type { ObjectRef } from "../../kinds/object.ts";
import { ProviderError } from "../../util/provider-error.ts";

const MAX_CONCURRENCY = 32;
const MAX_LISTED_ERRORS = 10;

/** Returns `items` as one group per kind, in Helm's install order. */
export function groupByKind<T extends { ref: ObjectRef }>(items: readonly T[]): T[][] {
  const getKind = ({ ref }: T): string => ref.kind;
  return [...Map.groupBy(sortByKind(items, getKind), getKind).values()];
}

/** Calls `visit` for each of `items`. Rejects only after all calls have settled, so that no write is left in flight. */
export async function mapConcurrently<T, R>(items: readonly T[], visit: (item: T) => Promise<R>): Promise<R[]> {
  const limit = pLimit(MAX_CONCURRENCY);
  const results = items.map((item) => limit(visit, item));
  await Promise.allSettled(results);
  return Promise.all(results);
}

/** Returns one error that lists the errors of `items`, with the code of the first, or `undefined` if none has one. */
export function combineErrors(items: readonly { error?: ProviderError | undefined }[]): ProviderError | undefined {
  const [first, ...others] = items.flatMap(({ error }) => error ?? []);
  if (!first || others.length === 0) return first;
  const listed = others.slice(0, MAX_LISTED_ERRORS);
  const overflow = others.length > listed.length ? [`and ${others.length - listed.length} more objects.`] : [];
  return new ProviderError(first.summary, {
    code: first.code,
    details: [...first.details, ...listed.flatMap(({ summary, details }) => [summary, ...details]), ...overflow],
    hint: [...new Set([first, ...listed].flatMap(({ hint }) => hint ?? []))].join("\n") || undefined,
  });
}
