// Classifies the API server's errors, and translates them into errors that name the fields and a next step.

import type { FieldOwners } from "../diff/field-managers.ts";
import { getBuiltInKind } from "../kinds/built-in.ts";
import type { KindRef } from "../kinds/object.ts";
import type { StatusCause } from "../kube/errors.ts";
import { ApiError, hasReason, isRbacForbidden } from "../kube/errors.ts";
import { redactor } from "../secrets/secret-set.ts";
import { ProviderError } from "../util/provider-error.ts";
import { parseUrn } from "../util/urn.ts";
import type { DryRunResult } from "./store.ts";

/** The object's Namespace or CRD, or a Patch's target, does not exist. This run may be about to create it. */
export class DependencyNotFoundError extends ProviderError {}

/** The provider rejects a write because of what the cluster holds. Retrying does not help. */
export class PreconditionError extends ProviderError {}

const IMMUTABLE = /immutable|(may|can) ?not (be )?(change|update|modif|set)|updates to .* are forbidden|oldSelf/i;
/** The messages of the API server's admission plugins about an object that this run may be about to create. */
const MISSING_DEPENDENCY_MESSAGES = [
  / is forbidden: error looking up service account \S+ serviceaccount "[^"]*" not found$/,
  / is forbidden: no PriorityClass with name \S+ was found$/,
  / is forbidden: pod rejected: RuntimeClass "[^"]*" not found$/,
  / is forbidden: status unknown for quota: /,
];
/** How the API server introduces a denial whose text, code and reason a webhook's or policy's author chose. */
const ADMISSION_DENIAL = /admission webhook "[^"]*" denied the request|ValidatingAdmissionPolicy '.*' denied request/;
/** The API server got no valid response from a fail-closed admission webhook, or from a conversion webhook. */
const WEBHOOK_FAILURE = /failed calling webhook "|conversion webhook for .* failed/;
/** A quota, port or address that an object which this run deletes may be using. */
const IN_USE = /exceeded quota|already allocated/;
/** The SDK registers the children of these components in no order, and a large CRD last. */
const UNORDERED_COMPONENT = /^kubernetes:(helm\.sh\/v3|yaml|kustomize):/;
const MAX_CAUSE_LENGTH = 400;

export function getStatusCauses(error: ApiError): StatusCause[] {
  return error.status.details?.causes ?? [];
}

/** Whether server-side apply cannot handle the object, which a POST or a merge patch may accept or explain better. */
export function isApplyUnsupported(error: unknown): boolean {
  const pattern = /failed to create typed (patch|live) object|duplicate entries/;
  return error instanceof ApiError && (error.statusCode === 415 || pattern.test(error.status.message));
}

export function isAdmissionDenial(error: unknown): boolean {
  return error instanceof ApiError && ADMISSION_DENIAL.test(error.status.message);
}

/** Whether a write failed because a webhook is down or still starting. Nothing was stored. */
export function isWebhookUnavailable(error: unknown): error is ApiError {
  const isServerError = error instanceof ApiError && error.statusCode >= 500;
  return isServerError && !isAdmissionDenial(error) && WEBHOOK_FAILURE.test(error.status.message);
}

/** Whether `error` is about something missing that another resource of this run may be about to create. */
export function isMissingDependency(error: unknown): boolean {
  if (isAdmissionDenial(error)) return false;
  if (error instanceof DependencyNotFoundError || hasReason(error, "NotFound")) return true;
  return hasReason(error, "Forbidden") && MISSING_DEPENDENCY_MESSAGES.some((it) => it.test(error.status.message));
}

export function createNoKindMatchError(kind: KindRef): ProviderError {
  const builtIn = getBuiltInKind(kind);
  const summary = `the API server does not serve ${kind.kind} in ${kind.apiVersion}.`;
  const hint = builtIn
    ? `Use ${builtIn.replacementApiVersion ?? "a version that `kubectl api-resources` lists"}.`
    : "Check the spelling. Install its CRD, and make this resource depend on it.";
  return new (builtIn ? PreconditionError : DependencyNotFoundError)(summary, { code: "NoKindMatch", hint });
}

export function createConflictError(conflicts: FieldOwners[]): ProviderError {
  return new PreconditionError(
    "server-side apply conflict: the program changes fields that another field manager owns.",
    {
      code: "FieldConflict",
      details: conflicts.map(({ field, managers }) => `${field} is managed by ${managers.join(" and ")}.`),
      hint: 'Remove them, or list them in `ignoreChanges`. To take them over, annotate with pulumi.com/patchForce: "true".',
    },
  );
}

/** Returns `error` as a list of fields with a next step, if it is a rejection of an object of `kind`. */
export function translateApiError<T>(error: T, kind: KindRef): T | ProviderError {
  if (!(error instanceof ApiError)) return error;
  const causes = getStatusCauses(error);
  if (hasReason(error, "Conflict") && causes.length > 0) {
    const parseManager = (message = ""): string => /"([^"]*)"/.exec(message)?.[1] ?? "another manager";
    return createConflictError(
      causes.map(({ field = "", message }) => ({ field: field.slice(1), managers: [parseManager(message)] })),
    );
  }
  if (isRbacForbidden(error)) {
    return new ProviderError(error.summary, {
      code: "Forbidden",
      hint: "Grant that permission with an RBAC Role or ClusterRole.",
    });
  }
  if (!hasReason(error, "Invalid") || causes.length === 0) return error;
  return new ProviderError("the API server rejected the object.", {
    code: causes.some(isImmutableCause) ? "ImmutableField" : "InvalidObject",
    details: causes.map(
      ({ field, message = "" }) => (field && field !== "<nil>" ? `${field}: ` : "") + truncateMessage(message),
    ),
    hint: getHint(causes, kind),
    cause: error,
  });
}

function isImmutableCause({ message = "" }: StatusCause): boolean {
  return IMMUTABLE.test(message);
}

function getHint(causes: StatusCause[], kind: KindRef): string {
  if (causes.some(({ field }) => field?.startsWith("status.storedVersions"))) {
    return "Objects may still be stored in that version. Keep it, with `served: false`, until they are migrated.";
  }
  const immutable = causes.filter(isImmutableCause);
  const fields = (immutable.length > 0 ? immutable : causes).map(({ field }) => (field === "<nil>" ? "*" : field));
  const option = `add the option \`replaceOnChanges: ${JSON.stringify([...new Set(fields)])}\``;
  if (immutable.length > 0) return `Revert the change. Or, to delete and recreate the object, ${option}.`;
  // A CRD's validation rule may word its message in any way.
  const mayBeImmutable = !getBuiltInKind(kind) && causes.some(({ message }) => message?.startsWith("Invalid value"));
  return mayBeImmutable ? `Correct the value. If the field is immutable, ${option}.` : "Correct the value.";
}

/** Shortens `message`, which may quote a whole Pod template. It is masked first, since half a secret is not found. */
function truncateMessage(message: string): string {
  const masked = redactor.mask(message);
  const half = MAX_CAUSE_LENGTH / 2;
  return masked.length > MAX_CAUSE_LENGTH ? `${masked.slice(0, half)} … ${masked.slice(-half)}` : masked;
}

/** Tells an invalid object from a dry run that proves nothing. Calls `onInUse` if a quota or a port is in use now. */
export function classifyDryRunError(cause: unknown, kind: KindRef, onInUse: (text: string) => void): DryRunResult {
  if (!(cause instanceof ProviderError)) throw cause;
  const error = translateApiError(cause, kind);
  const skipped = { outcome: "skipped", reason: cause.summary } as const;
  if (cause instanceof PreconditionError)
    return { outcome: cause.code === "AlreadyExists" ? "exists" : "rejected", error };
  if (isMissingDependency(cause)) return skipped;
  // A denial for an immutable field is classified below, since it may call for a replacement.
  if (isAdmissionDenial(cause) && !hasReason(cause, "Invalid")) return { outcome: "rejected", error };
  const isForbidden: boolean = isRbacForbidden(cause);
  if (!(cause instanceof ApiError) || isForbidden) return { ...skipped, reason: cause.message, writeError: error };

  const causes = getStatusCauses(cause);
  if (/does not support dry run/i.test(cause.status.message)) return skipped;
  if (cause.statusCode >= 500 || cause.statusCode === 429) return { ...skipped, writeError: error };
  if ((causes.length > 0 ? causes : [cause.status]).every(({ message = "" }) => IN_USE.test(message))) {
    onInUse(cause.summary);
    return skipped;
  }
  if (error.code !== "ImmutableField") return { outcome: "rejected", error };
  // The part of a field path before its first bracket is written as in Pulumi, and is enough to identify a change.
  const immutablePaths = causes.filter(isImmutableCause).map(({ field = "" }) => field.replace(/\[.*/s, "").split("."));
  return { outcome: "rejected", error, immutablePaths };
}

/** Translates the `error` of a write that is not retried. `urn` is the resource's. */
export function toFinalError(error: unknown, kind: KindRef, urn: string): unknown {
  if (isWebhookUnavailable(error)) {
    const hint = "Check the webhook's Pods and Service, then run the update again.";
    return new ProviderError(error.summary, { code: error.code, hint, cause: error });
  }
  const isMissingCrd = error instanceof DependencyNotFoundError && error.code === "NoKindMatch";
  if (!isMissingCrd || !UNORDERED_COMPONENT.test(parseUrn(urn).parentTypes.at(-1) ?? ""))
    return translateApiError(error, kind);
  const hint =
    "If the CRD is in the same component, its objects may have used up the engine's --parallel limit: run again with --parallel 200.";
  return new ProviderError(error.summary, { code: error.code, hint: `${error.hint}\n${hint}`, cause: error });
}
