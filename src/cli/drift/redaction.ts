// Decides which declared and live values a drift report may show.

import type { FieldDifference } from "../../diff/drift.ts";
import { isLongValue } from "../../diff/format-fields.ts";
import { type MaskedChange, maskChange } from "../../diff/masked-change.ts";
import { isConfigMapOrSecret, isSecret } from "../../kinds/config-maps-and-secrets.ts";
import { findLikelySecretPaths } from "../../secrets/likely-secrets.ts";
import { findSecretPaths } from "../../secrets/secret-paths.ts";
import { redactor } from "../../secrets/secret-set.ts";
import type { JsonObject } from "../../util/json.ts";
import { isWithin, type Path } from "../../util/path.ts";
import { containsSecretAt } from "../../util/properties.ts";
import { registerSecrets } from "../stack/secrets.ts";
import type { FieldComparison } from "./comparison.ts";

/** Fields of Kubernetes' own types whose names suggest a credential, but that hold the name of a key or an object. */
const REFERENCE_FIELDS = ["key", "topologyKey", "secretName"];

/** Adds to the redactor the secrets of `declared`, the live values that replace them, and the data of a live Secret. */
export function registerObjectSecrets({ declared, live, differences }: FieldComparison): void {
  const overwritten = differences.filter(
    ({ before, after, oldPath }) => before !== undefined && after !== undefined && containsSecretAt(declared, oldPath),
  );
  registerSecrets(declared);
  registerSecrets({ data: live, secrets: overwritten.map(({ newPath }) => newPath) });
}

/**
 * Returns a function that removes the secrets from a difference in `fields`. If either value is or contains a secret,
 * both are omitted: what a person wrote over a secret is a secret too. Call it once the redactor has every secret.
 */
export function createMasker(fields: FieldComparison): (difference: FieldDifference) => MaskedChange[] {
  const { declared, live, canShowOldValue } = fields;
  const [oldPaths, newPaths] = [[...declared.secrets, ...findSensitivePaths(declared.data)], findSensitivePaths(live)];
  return (difference) => {
    const { before, after, oldPath, newPath } = difference;
    const mayDeriveFromSecret = before !== undefined && canShowOldValue?.(before, after) === false;
    // An added list item may be a renamed copy of one that has a secret field.
    const isAddedItem = before === undefined && typeof newPath.at(-1) === "number";
    const siblingSecrets = isAddedItem ? declared.secrets.filter((path) => isWithin(path, oldPath)) : [];
    const redaction = {
      oldPaths: mayDeriveFromSecret ? [...oldPaths, oldPath] : oldPaths,
      newPaths: [...newPaths, ...siblingSecrets.map((path) => [...newPath, ...path.slice(oldPath.length + 1)])],
    };
    return maskChange(difference, redaction, isLongValue);
  };
}

/** Returns the paths in `object` that hold a Secret's data, contain a known secret, or look like a credential. */
function findSensitivePaths(object: JsonObject): Path[] {
  const isReference = (path: Path): boolean =>
    !isConfigMapOrSecret(object) && REFERENCE_FIELDS.includes(String(path.at(-1)));
  return [
    ...(isSecret(object) ? [["data", "*"]] : []),
    ...findSecretPaths(object, redactor, { numbers: true }),
    ...findLikelySecretPaths(object).filter((path) => !isReference(path)),
  ];
}
