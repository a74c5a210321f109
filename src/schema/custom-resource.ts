import { asArray, asObject, asString, isDeepEqual, type JsonObject, omit } from "../util/json.ts";
import { getAt } from "../util/path.ts";
import { hasUnknown, UNKNOWN } from "../util/properties.ts";
import { OBJECT_META_SCHEMA } from "./built-in.ts";
import { findTypeErrors, type ValidationResult } from "./field-errors.ts";
import { pruneAndApplyDefaults } from "./normalize.ts";
import { type CrdVersion, createOpenApiSchema, getCrdVersions } from "./open-api-schema.ts";

/**
 * Validates the custom resource `object` as the API server will once `crd` is installed. Fields that would be pruned
 * are not errors here: `findUnknownFields` reports them. If `oldObject` (the last applied inputs) is given, transition
 * rules and validation ratcheting apply.
 */
export async function validateCustomResource(
  object: JsonObject,
  crd: JsonObject,
  oldObject?: JsonObject,
): Promise<ValidationResult> {
  // An unchanged object is not written, so it is not validated.
  if (isDeepEqual(object, oldObject) && !hasUnknown(object)) return { errors: [], unchecked: [] };
  const versionName = asString(object.apiVersion)?.split("/")[1];
  const versions = getAt(crd, "spec", "versions");
  const isServed = asArray(versions)
    .map(asObject)
    .some(({ name, served }) => name === versionName && served !== false);
  if (!isServed && Array.isArray(versions) && !hasUnknown(versions) && object.apiVersion !== UNKNOWN) {
    const message = "names a version that the CRD does not serve";
    return { errors: [{ path: ["apiVersion"], message }], unchecked: [] };
  }
  const version = getCrdVersions(crd).find(({ name }) => name === versionName);
  if (!version) return { errors: [], unchecked: ["every field: the CRD's schema is not known yet"] };

  const { createRootNode, validateSchema } = await import("./validation/validate-schema.ts");
  const old = oldObject && toValidationInput(oldObject, version, true);
  const root = createRootNode(toValidationInput(object, version, old !== undefined), version.schema, old);
  const { errors, duplicates, nodesWithRules, unchecked } = validateSchema(root);
  for (const { path, message } of findTypeErrors(asObject(object.metadata), OBJECT_META_SCHEMA)) {
    errors.push({ path: ["metadata", ...path], message });
  }
  // The API server skips the uniqueness check if the old object already has a duplicate.
  const hadDuplicates =
    duplicates.length > 0 && old && validateSchema(createRootNode(old, version.schema)).duplicates.length > 0;
  const result = { errors: hadDuplicates ? errors : errors.concat(duplicates), unchecked };
  // CEL rules assume a value that matches the schema, so the API server also evaluates them last.
  if (result.errors.length > 0 || nodesWithRules.length === 0) return result;

  const { validateCelRules } = await import("./validation/cel-rules.ts");
  const ruleResult = validateCelRules(nodesWithRules);
  return { errors: ruleResult.errors, unchecked: unchecked.concat(ruleResult.unchecked) };
}

/** Returns `object` as the API server validates it. Fields that the server may set are unknown. */
function toValidationInput(object: JsonObject, version: CrdVersion, exists: boolean): JsonObject {
  const stored = asObject(pruneAndApplyDefaults(object, createOpenApiSchema(version.schema, { isResource: true })));
  const metadata = stored.metadata === UNKNOWN ? UNKNOWN : { name: UNKNOWN, ...asObject(stored.metadata) };
  if (!version.hasStatusSubresource) return { ...stored, metadata };
  return { ...omit(stored, ["status"]), metadata, ...(exists && { status: UNKNOWN }) };
}
