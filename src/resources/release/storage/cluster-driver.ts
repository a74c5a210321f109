import type { ApiResource, Cluster } from "../../../kube/cluster.ts";
import { hasReason, isRbacForbidden } from "../../../kube/errors.ts";
import { asObject, asString, type JsonObject } from "../../../util/json.ts";
import { getAt, withAt } from "../../../util/path.ts";
import { getUnixTime, RECORD_TYPE, type StorageDriver, type StoredRecord } from "./driver.ts";

const RESOURCES = {
  secret: { apiVersion: "v1", kind: "Secret", plural: "secrets", namespaced: true },
  configmap: { apiVersion: "v1", kind: "ConfigMap", plural: "configmaps", namespaced: true },
} satisfies Record<string, ApiResource>;

const WRITE_OPTIONS = { fieldManager: "helm" };

function ignoreNotFound(error: unknown): undefined {
  if (hasReason(error, "NotFound")) return undefined;
  throw error;
}

/** Returns the driver that stores each record in a Secret or a ConfigMap. A record's version is its `metadata`. */
export function createClusterDriver(name: keyof typeof RESOURCES, cluster: Cluster, namespace: string): StorageDriver {
  const { client } = cluster;
  const resource = RESOURCES[name];
  const { apiVersion, kind } = resource;
  const encoding = name === "secret" ? "base64" : "utf8";
  const getRef = (key: string) => ({ apiVersion, kind, namespace, name: key });

  function buildObject(metadata: JsonObject, body: string): JsonObject {
    const data = { release: Buffer.from(body).toString(encoding) };
    return { apiVersion, kind, metadata, data, ...(name === "secret" && { type: RECORD_TYPE }) };
  }

  function toStoredRecord(object: JsonObject): StoredRecord {
    const body = Buffer.from(asString(getAt(object, "data", "release")) ?? "", encoding).toString();
    return { body, version: asObject(object.metadata) };
  }

  async function getRecord(key: string, signal?: AbortSignal): Promise<StoredRecord | undefined> {
    const object = await cluster.get(getRef(key), signal);
    return object && toStoredRecord(object);
  }

  async function patchOutLabel(key: string, label: string): Promise<JsonObject> {
    const patch = { metadata: { labels: { [label]: null } } };
    try {
      return (await client.mergePatch(resource, getRef(key), patch, WRITE_OPTIONS)).object;
    } catch (error) {
      // A Role that was written for Helm may allow `update` but not `patch`.
      if (!isRbacForbidden(error)) throw error;
    }
    const object = await client.get(resource, getRef(key));
    const { [label]: _removed, ...labels } = asObject(getAt(object, "metadata", "labels"));
    const body = withAt(object, ["metadata", "labels"], labels);
    return (await client.update(resource, getRef(key), body, WRITE_OPTIONS)).object;
  }

  return {
    maxBodyBytes: 1024 * 1024,
    formatLocation: (key) => `${kind} ${namespace}/${key}`,
    get: getRecord,

    async listLabels(selector, signal) {
      const labelSelector = Object.entries(selector)
        .map(([label, value]) => `${label}=${value}`)
        .join();
      const { items } = await client.list(resource, { namespace, labelSelector, metadataOnly: true, signal });
      return items.map((item) => asObject(getAt(item, "metadata", "labels")));
    },

    async create({ key, body, labels }, customLabels) {
      const metadata = { name: key, labels: { ...customLabels, ...labels, createdAt: getUnixTime() } };
      try {
        return toStoredRecord(
          (await client.create(resource, namespace, buildObject(metadata, body), WRITE_OPTIONS)).object,
        );
      } catch (error) {
        if (!hasReason(error, "AlreadyExists")) throw error;
        // An earlier attempt, whose response was lost, may have created it.
        const existing = error.repeated ? await getRecord(key) : undefined;
        return existing?.body === body ? existing : undefined;
      }
    },

    async update({ key, body, labels }, version) {
      const allLabels = { ...asObject(getAt(version, "labels")), ...labels, modifiedAt: getUnixTime() };
      const object = buildObject({ ...asObject(version), labels: allLabels }, body);
      try {
        return toStoredRecord((await client.update(resource, getRef(key), object, WRITE_OPTIONS)).object);
      } catch (error) {
        return hasReason(error, "Conflict") ? undefined : ignoreNotFound(error);
      }
    },

    removeLabel: (key, label) => patchOutLabel(key, label).then(toStoredRecord, ignoreNotFound),

    async delete(key) {
      await client.delete(resource, getRef(key)).catch(ignoreNotFound);
    },
  };
}
