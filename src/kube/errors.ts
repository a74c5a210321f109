import type { ErrorCode } from "../util/codes.ts";
import { ProviderError } from "../util/provider-error.ts";

export interface StatusCause {
  reason?: string;
  message?: string;
  field?: string;
}

/** The fields of a Kubernetes `Status` that the provider reads. */
export interface Status {
  /** Empty if the response was not a `Status`, as from a gateway. It then says nothing about any object. */
  reason: string;
  message: string;
  details?: { name?: string; group?: string; kind?: string; causes?: StatusCause[] };
}

const CODES_BY_STATUS: Record<number, ErrorCode> = { 401: "AuthenticationFailed", 403: "Forbidden" };

/** The server returned an HTTP error status. */
export class ApiError extends ProviderError {
  readonly statusCode: number;
  readonly status: Status;
  /** Whether an earlier attempt, whose response was lost, may have reached the server. */
  readonly repeated: boolean;

  constructor(statusCode: number, status: Status, repeated = false, hint?: string) {
    const code = CODES_BY_STATUS[statusCode] ?? "ApiError";
    super(`the server returned ${statusCode}: ${status.message}`, { code, hint });
    this.statusCode = statusCode;
    this.status = status;
    this.repeated = repeated;
  }
}

/** No server responded at the cluster's address. A rejected credential or certificate never causes this error. */
export class ClusterUnreachableError extends ProviderError {}

/**
 * The kubeconfig file does not exist, or lacks the selected context or cluster, as after the cluster was deleted. A
 * kubeconfig that is malformed or unreadable never causes this error.
 */
export class ClusterNotFoundError extends ProviderError {}

/** There is no `kubeconfig` setting, no KUBECONFIG, no default file and no in-cluster configuration. */
export class NoKubeconfigError extends ClusterNotFoundError {}

export function createKubeconfigError(summary: string, hint: string, errorClass = ProviderError): ProviderError {
  return new errorClass(summary, { code: "InvalidKubeconfig", hint });
}

export function createUnreachableError(summary: string, cause: unknown): ProviderError {
  const hint = "Check that the cluster is running, and that this machine can reach it (VPN, proxy).";
  return new ClusterUnreachableError(summary, { code: "ClusterUnreachable", hint, cause });
}

export function createConnectionError(summary: string, hint: string, cause?: unknown): ProviderError {
  return new ProviderError(summary, { code: "ConnectionFailed", hint, cause });
}

export function isNotFound(error: unknown): error is ApiError {
  return error instanceof ApiError && error.statusCode === 404;
}

/** Returns whether `error` is an `ApiError` whose `Status` has this `reason`, such as `NotFound`. */
export function hasReason(error: unknown, reason: string): error is ApiError {
  return error instanceof ApiError && error.status.reason === reason;
}

/** Returns whether RBAC denied the request. Quotas, admission control and terminating Namespaces also cause 403. */
export function isRbacForbidden(error: unknown): error is ApiError {
  return hasReason(error, "Forbidden") && /\bcannot \w+ (resource|path) "/.test(error.status.message);
}

/** Rethrows `error` unless RBAC denied the request. Use it for a read that the account need not be allowed. */
export function ignoreRbacForbidden(error: unknown): undefined {
  if (isRbacForbidden(error)) return undefined;
  throw error;
}
