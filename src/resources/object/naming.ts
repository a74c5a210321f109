import { randomBytes } from "node:crypto";
import { isAutonamed, withAutonamedAnnotation } from "../../apply/replacement-rules.ts";
import type { Settings } from "../../apply/settings.ts";
import { MANAGED_BY_LABEL } from "../../apply/takeover.ts";
import { getMetadataString, getObjectRef } from "../../kinds/object.ts";
import type { CheckRequest } from "../../pulumi/resource.ts";
import type { JsonObject } from "../../util/json.ts";
import { isObject } from "../../util/json.ts";
import { getAt, withAt } from "../../util/path.ts";
import { UNKNOWN } from "../../util/properties.ts";
import { ProviderError } from "../../util/provider-error.ts";
import { parseUrn } from "../../util/urn.ts";
import { generateNameSuffix } from "./name-suffix.ts";

/** Returns `object` with an automatic name, unless the program or the API server names it. */
export function assignName(
  object: JsonObject,
  request: CheckRequest,
  urn: string,
  supportsGenerateName: boolean,
): JsonObject {
  if (object.metadata === UNKNOWN || getMetadataString(object, "name")) return object;
  const withName = (name: string): JsonObject => withAutonamedAnnotation(withAt(object, ["metadata", "name"], name));
  const old = request.oldInputs?.data;
  if (old && isAutonamed(old)) return withName(getObjectRef(old).name);

  if (getMetadataString(object, "generateName")) {
    if (supportsGenerateName) return object;
    throw new ProviderError("metadata.generateName works only on a cluster, with enableServerSideApply set to false.", {
      code: "InvalidInput",
      hint: "Omit both name and generateName, and Pulumi generates a name.",
    });
  }
  // An object that loses its name is replaced, and is named in the second Check.
  if (old) return object;

  const { autonaming, randomSeed } = request;
  if (autonaming?.mode === "disable") {
    throw new ProviderError("it has no name, and automatic naming is disabled.", {
      code: "InvalidInput",
      hint: "Set metadata.name.",
    });
  }
  const seed = randomSeed.length > 0 ? randomSeed : randomBytes(32);
  return withName(autonaming?.proposedName || `${parseUrn(urn).name}-${generateNameSuffix(seed)}`);
}

/** Adds the `managed-by` label to an object that client-side apply creates, or whose `old` inputs have it. */
export function withManagedByLabel(object: JsonObject, old: JsonObject | undefined, settings: Settings): JsonObject {
  const needsLabel = old ? getAt(old, ...MANAGED_BY_LABEL) === settings.managedBy : !settings.enableServerSideApply;
  const canAdd = object.metadata !== UNKNOWN && isObject(getAt(object, "metadata", "labels") ?? {});
  const isDeclared = getAt(object, ...MANAGED_BY_LABEL) !== undefined;
  return needsLabel && canAdd && !isDeclared ? withAt(object, MANAGED_BY_LABEL, settings.managedBy) : object;
}
