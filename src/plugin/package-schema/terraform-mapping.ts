import { listBuiltInKinds } from "../../kinds/built-in.ts";
import { toTypeToken } from "../../kinds/object.ts";
import { getBuiltInSchema } from "../../schema/built-in.ts";
import type { Schema } from "../../schema/schema.ts";
import type { JsonObject } from "../../util/json.ts";

/** The API groups for which Terraform has no resources. */
const SKIPPED_GROUP = /^(apiextensions|authentication|authorization|events|flowcontrol|resource|storagemigration)\./;

const HELM_RESOURCES: JsonObject = {
  helm_release: { tok: "kubernetes:helm.sh/v3:Release", fields: { disable_crd_hooks: { name: "disableCRDHooks" } } },
};

/**
 * Returns the mapping of a Terraform `provider` for `pulumi convert --from terraform`: each resource's token, and the
 * blocks that are a single map or have a different name in Pulumi. Terraform's names derive from those of Kubernetes.
 */
export async function buildTerraformMapping(provider: "kubernetes" | "helm"): Promise<JsonObject> {
  const resources = provider === "helm" ? HELM_RESOURCES : await mapBuiltInKinds();
  return { name: provider, provider: {}, dataSources: {}, resources };
}

async function mapBuiltInKinds(): Promise<JsonObject> {
  const resources: JsonObject = {};
  // The kinds are sorted by version, so an unversioned name maps to the latest.
  for (const ref of listBuiltInKinds()) {
    const version = /(?:^|\/)(v\d+)$/.exec(ref.apiVersion)?.[1];
    const schema = version && !SKIPPED_GROUP.test(ref.apiVersion) ? await getBuiltInSchema(ref) : undefined;
    if (!schema) continue;
    const resource = { tok: toTypeToken(ref), fields: mapBlocks(schema) };
    const name = `kubernetes_${toSnakeCase(ref.kind)}`;
    resources[`${name}_${version}`] = resource;
    resources[ref.kind === "DaemonSet" ? "kubernetes_daemonset" : name] = resource;
  }
  return resources;
}

function mapBlocks(schema: Schema): JsonObject {
  const blocks: JsonObject = {};
  for (const name of schema.getFieldNames()) {
    const field = schema.getField(name);
    if (!field || name === "status" || name === "managedFields") continue;
    const [item, blockName] = [field.getItems(), toSnakeCase(name)];
    if (item?.getFieldNames().length) {
      // Most repeated blocks have a singular name: `container` for `containers`.
      const singularName = blockName.replace(/ies$/, "y").replace(/(?<=ss)es$|(?<!s)s$/, "");
      blocks[blockName] = { name, element: { fields: mapBlocks(item) } };
      if (!schema.getField(singularName)) blocks[singularName] = blocks[blockName];
    } else if (field.getFieldNames().length > 0) {
      blocks[blockName] = { name, maxItemsOne: true, fields: mapBlocks(field) };
    } else if (/[A-Z]{2}/.test(name)) {
      // The converter would turn `cluster_ip` into `clusterIp`.
      blocks[blockName] = { name };
    }
  }
  return blocks;
}

/** Converts `clusterIPs` to `cluster_ips`, and `CSIDriver` to `csi_driver`. */
function toSnakeCase(name: string): string {
  return name.replace(/(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})/g, "_").toLowerCase();
}
