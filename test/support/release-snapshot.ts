// Captures what an operation did to a release, in a form that can be compared between Helm and Evenkeel.
import { isDeepStrictEqual } from "node:util";
import { gunzipSync } from "node:zlib";
import { loadAll } from "js-yaml";
import type { Json } from "../../sandbox/api.ts";
import { type ApiRequest, isWrite } from "../../sandbox/audit.ts";
import type { KubeClient } from "../../sandbox/kube.ts";

export interface Difference {
  /** The keys from the root of the snapshot, joined by dots. */
  path: string;
  expected: Json;
  actual: Json;
}

const TIMESTAMP = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/;
/** Fields that the API server or a controller sets to a different value each time. */
const VOLATILE_KEY = /^(uid|resourceVersion|managedFields|clusterIPs?|nodePort|(.*\/)?controller-uid)$/;

/** Returns the labels and the decoded record of each revision of the release `name`, by revision number. */
export async function readRecords(kube: KubeClient, name: string): Promise<Record<string, Json>> {
  const secrets = await kube.list("Secret", `owner=helm,name=${name}`);
  return Object.fromEntries(
    secrets.map(({ metadata, type, data }) => {
      const record = JSON.parse(gunzipSync(Buffer.from(atob(data.release), "base64")).toString(), replaceTimestamp);
      for (const file of [...(record.chart.templates ?? []), ...(record.chart.files ?? [])])
        file.data = Buffer.from(file.data ?? "", "base64").toString();
      const labels = Object.entries(metadata.labels).map(([key, value]) => [key, /At$/.test(key) ? "TIME" : value]);
      return [record.version, { name: metadata.name, type, labels: Object.fromEntries(labels), record }];
    }),
  );
}

const replaceTimestamp = (_: string, value: Json): Json =>
  typeof value === "string" && TIMESTAMP.test(value) ? "TIME" : value;

export const parseManifest = (manifest: string): Json[] =>
  loadAll(manifest, undefined, { json: true }).filter((object: Json) => object?.kind);

/** Returns the live state of each of `objects` that exists, without its status, by kind and name. */
export async function readLiveObjects(kube: KubeClient, objects: Json[]): Promise<Record<string, Json>> {
  const liveObjects: Record<string, Json> = {};
  for (const { apiVersion, kind, metadata } of objects) {
    const client =
      (metadata.namespace ?? kube.namespace) === kube.namespace ? kube : kube.withNamespace(metadata.namespace);
    const live = await client.find(`${apiVersion}/${kind}`, metadata.name);
    if (!live) continue;
    liveObjects[`${kind}/${metadata.name}`] = JSON.parse(
      JSON.stringify({ ...live, status: undefined }),
      (key, value) => (VOLATILE_KEY.test(key) ? undefined : replaceTimestamp(key, value)),
    );
  }
  return liveObjects;
}

/**
 * Returns the successful writes to `hooks` among `requests`, in order. Consecutive writes to `objects` are one entry,
 * because Helm sends them concurrently.
 */
export function getHookOrder(requests: ApiRequest[], hooks: Json[], objects: Json[]): string[] {
  const isTarget = ({ resource, name }: ApiRequest, { kind, metadata }: Json): boolean =>
    name === metadata.name && new RegExp(`^${kind.replace(/y$/, "ie")}e?s$`, "i").test(resource ?? "");
  return requests
    .filter((request) => isWrite(request) && (request.status ?? 0) < 300)
    .flatMap((request) => {
      const hook = hooks.find((candidate) => isTarget(request, candidate));
      if (hook) return [`${request.status === 201 ? "create" : request.verb} ${hook.kind}/${hook.metadata.name}`];
      return objects.some((object) => isTarget(request, object)) ? ["write objects"] : [];
    })
    .filter((entry, index, entries) => entry !== "write objects" || entries[index - 1] !== entry);
}

/** Returns the innermost values that differ between `expected` and `actual`. */
export function findDifferences(expected: Json, actual: Json, keys: string[] = []): Difference[] {
  if (isDeepStrictEqual(expected, actual)) return [];
  const areContainers = [expected, actual].every((value) => typeof value === "object" && value !== null);
  if (!areContainers || Array.isArray(expected) !== Array.isArray(actual))
    return [{ path: keys.join("."), expected, actual }];
  return Object.keys({ ...expected, ...actual }).flatMap((key) =>
    findDifferences(expected[key], actual[key], [...keys, key]),
  );
}
