import { createReadStream, statSync } from "node:fs";
import { text } from "node:stream/consumers";
import type { Access } from "./access.ts";

/** A request from the API server's audit log. */
export interface ApiRequest {
  user: string;
  /** get, list, watch, create, update, patch, delete or deletecollection. */
  verb: string;
  uri: string;
  /** The plural resource name, such as `configmaps`. Absent for discovery, OpenAPI and /version. */
  resource?: string;
  subresource?: string;
  namespace?: string;
  name?: string;
  dryRun: boolean;
  /** The HTTP status code. Absent until the API server responds. */
  status?: number;
  userAgent?: string;
  /** Milliseconds since the epoch. */
  receivedAt: number;
}

const MUTATING_VERBS = new Set(["create", "update", "patch", "delete", "deletecollection"]);

/** Returns whether a request is mutating. Dry runs and access reviews are not, because they persist nothing. */
export function isWrite({ verb, dryRun, resource }: ApiRequest): boolean {
  return MUTATING_VERBS.has(verb) && !dryRun && !resource?.endsWith("reviews");
}

/** Returns a function that reads the requests that the API server has received since this call. */
export function recordRequests({ auditLog }: Access): () => Promise<ApiRequest[]> {
  const start = statSync(auditLog, { throwIfNoEntry: false })?.size ?? 0;
  return async () => {
    const lines = (await text(createReadStream(auditLog, { start }))).split("\n").slice(0, -1);
    const requests = new Map<string, ApiRequest>();
    // The `start` offset may be in the middle of a line.
    for (const line of lines.filter((candidate) => candidate.startsWith('{"kind":"Event"'))) {
      const event = JSON.parse(line);
      if (event.stage !== "RequestReceived" && !requests.has(event.auditID)) continue;
      const { resource, subresource, namespace, name } = event.objectRef ?? {};
      requests.set(event.auditID, {
        user: event.user.username,
        verb: event.verb,
        uri: event.requestURI,
        resource,
        subresource,
        namespace,
        name,
        dryRun: /[?&]dryRun=/.test(event.requestURI),
        status: event.responseStatus?.code,
        userAgent: event.userAgent,
        receivedAt: Date.parse(event.requestReceivedTimestamp),
      });
    }
    return [...requests.values()];
  };
}
