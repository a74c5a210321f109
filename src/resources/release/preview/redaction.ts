// Decides which old and new values a preview may show.
import { type Change, diffObjects } from "../../../diff/compare.ts";
import type { Redaction } from "../../../diff/masked-change.ts";
import { getDecodedSecretValues, isSecret } from "../../../kinds/config-maps-and-secrets.ts";
import type { ResourceState } from "../../../pulumi/resource.ts";
import { findLikelySecretPaths } from "../../../secrets/likely-secrets.ts";
import { SecretSet } from "../../../secrets/secret-set.ts";
import { asObject, isObject, type JsonObject } from "../../../util/json.ts";
import { forEachLeaf, getAt, overlapsAny, type Path } from "../../../util/path.ts";
import { type Properties, toPlainProperties } from "../../../util/properties.ts";
import type { ReleaseRecord } from "../records/record.ts";
import type { Release } from "../release.ts";
import * as fields from "../secret-fields.ts";
import { findExternalValuePaths, getStoredInputs } from "../state.ts";

type OldRedaction = Pick<Redaction, "canShowOldValue" | "maskOldKeys"> & { findPaths(object: JsonObject): Path[] };

/** Returns a function that finds the secrets of an object. `history` has the records that `oldObjects` come from. */
export function createRedactionFactory(
  release: Release,
  oldObjects: readonly JsonObject[],
  old: ResourceState | undefined,
  history: readonly ReleaseRecord[],
): (oldObject: JsonObject | undefined, rendered: fields.TaintedObject) => Redaction {
  const secretValues = new SecretSet(fields.getSecretInputs(release.inputs));
  const stored = old && fields.getStoredSecretFields(release, old, history.at(-1));
  const { findPaths, ...filters }: OldRedaction = stored
    ? { findPaths: (object) => stored.objects[fields.getObjectKey(object)] ?? [] }
    : inferOldRedaction(release, oldObjects, old, history);
  const getPaths = (tainted: fields.TaintedObject): Path[] => [
    ...fields.findSecretFields(tainted, secretValues),
    ...getSecretDataPaths(tainted.object),
  ];
  return (oldObject, rendered) => ({
    ...filters,
    oldPaths: oldObject ? getPaths({ object: oldObject, secrets: findPaths(oldObject) }) : [],
    newPaths: getPaths(rendered),
  });
}

/** The values of a Secret are secret. Its keys are not, unless they are tainted. */
function getSecretDataPaths(object: JsonObject): Path[] {
  const keys = isSecret(object) ? ["data", "stringData"].filter((key) => object[key]) : [];
  return keys.map((key) => (isObject(object[key]) ? [key, "*"] : [key]));
}

/**
 * Without stored paths, any old field may derive from any old secret. If there was one, an old value is shown only if
 * a changed plaintext value explains its change.
 */
function inferOldRedaction(
  release: Release,
  oldObjects: readonly JsonObject[],
  old: ResourceState | undefined,
  history: readonly ReleaseRecord[],
): OldRedaction {
  const storedInputs = old ? getStoredInputs(old) : toPlainProperties({});
  const secrets = [
    ...storedInputs.secrets,
    // An import marks `values` secret as a whole, regardless of its content.
    ...(old?.outputs.secrets.filter((path) => path.length > 1) ?? []),
    ...fields.findNewlySecretPaths(storedInputs, release.inputs),
    ...history.flatMap((record) => findExternalValuePaths(record, storedInputs)),
  ].filter(([key]) => key === "values");
  const oldInputs = { data: { values: asObject(storedInputs.data.values) }, secrets };
  const secretData = [...oldObjects, ...history.flatMap(({ objects }) => objects)].flatMap(getDecodedSecretValues);
  const secretValues = new SecretSet([...secretData, ...fields.getSecretInputs(oldInputs)]);
  const findCopies = (object: JsonObject): Path[] => fields.findSecretFields({ object, secrets: [] }, secretValues);
  if (old && secrets.length === 0)
    return { findPaths: (object) => [...findCopies(object), ...findLikelySecretPaths(object)] };

  const plaintextUpdates = diffObjects(oldInputs.data, { values: release.values }, undefined).filter(
    ({ path, kind }) => kind === "update" && !overlapsAny(path, secrets),
  );
  const secretKeys = new SecretSet(getSecretKeys(oldInputs));
  return {
    findPaths: findCopies,
    maskOldKeys: (path) => secretKeys.mask(path),
    canShowOldValue(oldValue, newValue) {
      const explainsChange = ({ before, after }: Change): boolean =>
        String(oldValue).split(String(before)).join(String(after)) === String(newValue);
      return typeof oldValue !== "object" && newValue !== undefined && plaintextUpdates.some(explainsChange);
    },
  };
}

function getSecretKeys({ data, secrets }: Properties): string[] {
  const keys: string[] = [];
  for (const secret of secrets) {
    forEachLeaf(getAt(data, ...secret) ?? null, (_leaf, path) => keys.push(...path.map(String)));
  }
  return keys;
}
