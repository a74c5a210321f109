import { refreshChangeTimes } from "../../apply/change-times.ts";
import type { PackingPolicy } from "../../apply/packing-policy.ts";
import { isAutonamed, withAutonamedAnnotation } from "../../apply/replacement-rules.ts";
import { getDriftedSecretPaths, getImplicitSecretPaths, getOutputSecretPaths } from "../../apply/secret-paths.ts";
import type { StoredState } from "../../apply/state.ts";
import { writeState } from "../../apply/state.ts";
import type { ObjectStore } from "../../apply/store.ts";
import { getDecodedSecretValues } from "../../kinds/config-maps-and-secrets.ts";
import type { ObjectRef } from "../../kinds/object.ts";
import { formatObjectRef, getObjectRef, getQualifiedName, parseTypeToken } from "../../kinds/object.ts";
import type { Call } from "../../pulumi/call.ts";
import type { ResourceState } from "../../pulumi/resource.ts";
import { PartialFailureError } from "../../pulumi/resource.ts";
import { redactor } from "../../secrets/secret-set.ts";
import type { JsonObject } from "../../util/json.ts";
import { isDeepEqual } from "../../util/json.ts";
import { getSecretStrings, toPlainProperties } from "../../util/properties.ts";
import { parseUrn } from "../../util/urn.ts";

/** Refreshes `old`, whose outputs decode to `stored`. Returns `undefined` if the object has been deleted. */
export async function refreshObject(
  dependencies: PackingPolicy & { store: ObjectStore },
  old: ResourceState,
  stored: StoredState,
  call: Call,
): Promise<ResourceState | undefined> {
  const result = await dependencies.store.refresh(stored, old.inputs.data, call);
  if (!result) return undefined;
  const { error } = result;
  const state = { ...result.state, ...refreshChangeTimes(stored, result.state.object) };

  // Without its annotation, the object would lose its name in the next Check, and be replaced.
  const data = isAutonamed(old.inputs.data) ? withAutonamedAnnotation(result.inputs) : result.inputs;
  const inputs = isDeepEqual(data, old.inputs.data)
    ? old.inputs
    : { data, secrets: [...getDriftedSecretPaths(data, old.inputs), ...getImplicitSecretPaths(data)] };
  const applied = { data: state.applied, secrets: stored.secrets.applied };
  const outputPaths = [applied, old.inputs].flatMap((declared) => getOutputSecretPaths(state.object, declared));
  redactSecretData(state.object);

  const outputs = writeState(
    state,
    { object: [...stored.secrets.object, ...outputPaths], applied: applied.secrets },
    dependencies,
  );
  if (error) throw new PartialFailureError(error, { id: old.id, inputs, outputs });
  return { id: old.id, inputs, outputs };
}

/** Reads the object that `old` identifies, for an import or a `.get()`. `mayBeCreated` if a preview has planned a write. */
export async function importObject(
  store: ObjectStore,
  old: ResourceState,
  mayBeCreated: boolean,
  call: Call,
): Promise<ResourceState | undefined> {
  const ref = parseImportId(old, call.urn);
  const state = await store.importObject(ref, call);
  if (!state) {
    // The engine serves the SDKs' `exists` by a Read under a generated name, and takes empty outputs for unknown.
    if (!mayBeCreated || /^__exists__\d+$/.test(parseUrn(call.urn).name)) return undefined;
    const text = `${formatObjectRef(ref)} does not exist yet. The update reads it after the resources that it depends on.`;
    call.report.warn("PreviewIncomplete", text);
    return { id: old.id, inputs: toPlainProperties({}), outputs: toPlainProperties({}) };
  }
  const secrets = getImplicitSecretPaths(state.object);
  const times = refreshChangeTimes({ ...state, secrets: { applied: secrets } }, state.object);
  redactSecretData(state.object);
  return {
    id: getQualifiedName(getObjectRef(state.object)),
    inputs: { data: state.applied, secrets },
    outputs: writeState({ ...state, ...times }, { object: secrets, applied: secrets }),
  };
}

/** Takes the kind from the type in `urn`, and the rest from `id`. A custom resource's `.get()` may pass more. */
function parseImportId({ id, outputs }: ResourceState, urn: string): ObjectRef {
  const given = getObjectRef(outputs.data);
  const fromType = parseTypeToken(parseUrn(urn).type);
  const slashIndex = id.indexOf("/");
  return {
    apiVersion: given.apiVersion || fromType.apiVersion,
    kind: given.kind || fromType.kind,
    name: id.slice(slashIndex + 1),
    namespace: id.slice(0, Math.max(slashIndex, 0)) || given.namespace,
  };
}

/** Adds the data of `object`, if it is a Secret, to the redactor, which knows only the declared secrets. */
function redactSecretData(object: JsonObject): void {
  const encoded = getSecretStrings({ data: object, secrets: getImplicitSecretPaths(object) });
  for (const text of [...encoded, ...getDecodedSecretValues(object)]) redactor.add(text);
}
