// The SDKs strip secretness from the arguments and results of the invokes behind Chart v3 and the version 1 manifest
// components. The content of their Secrets is known to be secret, so Check marks each copy of it in their other objects.

import { flattenLists, getChildSecretPaths } from "../apply/documents.ts";
import { getDataEntries, getDecodedSecretValues, isSecret } from "../kinds/config-maps-and-secrets.ts";
import { getObjectRef, getQualifiedName, isCrd } from "../kinds/object.ts";
import type { ChildCallbacks } from "../provider/child-registry.ts";
import type { Session } from "../provider/session.ts";
import { isCredentialKey, SecretSet } from "../secrets/secret-set.ts";
import { isDeepEqual, type JsonObject } from "../util/json.ts";
import { forEachLeaf, getAt } from "../util/path.ts";
import { findStringPaths, isSecretAt, type Properties } from "../util/properties.ts";

const PARENT_TYPES = ["helm.sh/v3:Chart", "yaml:ConfigFile", "yaml:ConfigGroup", "kustomize:Directory"].map(
  (type) => `kubernetes:${type}`,
);
/** A shorter value, such as the user name `admin`, is searched for inside strings only if it has a credential's key. */
const MIN_SUBSTRING_LENGTH = 8;
/** Booleans, very short values and certificates. */
const PUBLIC_VALUE = /^(?:true|false|.{0,3}|(?:\s*-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----)+\s*)$/is;

const trackers = new WeakMap<Session, SecretCopyTracker>();

/** Makes Check mark as secret the copies of each Secret entry in `objects`, and of `values` found in an entry. */
export function trackSecretCopies(objects: readonly JsonObject[], session: Session, values: JsonObject = {}): void {
  const tracker = trackers.getOrInsertComputed(session, () => new SecretCopyTracker());
  session.children.registerByParentType(PARENT_TYPES, tracker);
  const items = objects.flatMap((object) => flattenLists({ object, source: "" })).map(({ object }) => object);
  const secrets = items.filter(isSecret);
  // A name is in its resource's URN, so hiding the same text elsewhere would only obscure the preview.
  const names = items.map((object) => getQualifiedName(getObjectRef(object))).join("\0");
  const isPublic = (value: string): boolean => PUBLIC_VALUE.test(value) || names.includes(value);
  for (const [key, encoded] of secrets.flatMap((secret) => [...getDataEntries(secret)])) {
    const value = Buffer.from(encoded, "base64").toString();
    if (!isPublic(value)) (isDistinctive(key, value) ? tracker.substrings : tracker.wholeStrings).add(value);
  }
  const content = secrets.flatMap(getDecodedSecretValues).join("\0");
  forEachLeaf(values, (leaf, path) => {
    if (typeof leaf !== "string" || !isDistinctive(path.at(-1), leaf)) return;
    if (content.includes(leaf) && !isPublic(leaf)) tracker.substrings.add(leaf);
  });
}

function isDistinctive(key: string | number | undefined, value: string): boolean {
  return value.length >= MIN_SUBSTRING_LENGTH || isCredentialKey(key);
}

class SecretCopyTracker implements ChildCallbacks {
  readonly substrings: SecretSet = new SecretSet();
  readonly wholeStrings: Set<string> = new Set();

  async adjustInputs(inputs: Properties, oldInputs: Properties | undefined): Promise<Properties> {
    const { data } = inputs;
    if (isSecret(data) || isCrd(data)) return inputs;
    // A new secret path on an unchanged object is an update of its state, and switching providers must be a no-op.
    const mayAddPaths = !oldInputs || hasChangedLeaf(data, oldInputs.data);
    const wholeCopies = findStringPaths(data, (text) => this.wholeStrings.has(text));
    const copies = getChildSecretPaths({ object: data, source: "", secrets: wholeCopies }, this.substrings).filter(
      (path) => mayAddPaths || isSecretAt(oldInputs, path),
    );
    // The Secret may be in another file of a ConfigGroup, whose invoke has not arrived yet.
    const retained = (oldInputs?.secrets ?? []).filter((path) =>
      isDeepEqual(getAt(data, ...path), getAt(oldInputs?.data, ...path)),
    );
    return { data, secrets: [...inputs.secrets, ...copies, ...retained] };
  }
}

function hasChangedLeaf(object: JsonObject, oldObject: JsonObject): boolean {
  let hasChanged = false;
  forEachLeaf(object, (leaf, path) => {
    hasChanged ||= leaf !== null && leaf !== getAt(oldObject, ...path);
  });
  return hasChanged;
}
