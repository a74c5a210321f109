// Adjusts the previous and desired bodies of an update where omitting a field would give the wrong live value.

import { isZeroValue } from "../diff/compare.ts";
import { FieldManagerClassifier } from "../diff/field-managers.ts";
import { LiveField } from "../diff/live-field.ts";
import { formatObject, getObjectRef } from "../kinds/object.ts";
import type { Call } from "../pulumi/call.ts";
import { isObject, type JsonObject } from "../util/json.ts";
import { formatPath, getAt, type Path, withAt } from "../util/path.ts";
import { UNKNOWN } from "../util/properties.ts";
import type { SchemaRegistry } from "./schema-registry.ts";
import type { UpdateOptions } from "./store.ts";
import type { ZeroValue } from "./zero-values.ts";

export interface RequestBodies {
  previous: JsonObject;
  desired: JsonObject;
}

/** Adds `zeroValues` to the desired body, and to the previous body those for which `wasDeclared` is true. */
export function withZeroValues(
  { previous, desired }: RequestBodies,
  zeroValues: readonly ZeroValue[],
  wasDeclared: (previousPath: Path) => boolean,
): RequestBodies {
  for (const { path, previousPath, value, live } of zeroValues) {
    // The API server restores an empty `serviceAccountName` from its deprecated alias.
    const hasAlias = path.at(-1) === "serviceAccountName" && !isZeroValue(live.value);
    for (const name of [String(path.at(-1)), ...(hasAlias ? ["serviceAccount"] : [])]) {
      const desiredPath = path.with(-1, name);
      if (getAt(desired, ...desiredPath) !== undefined) continue;
      desired = withAt(desired, desiredPath, value);
      if (previousPath && wasDeclared(previousPath)) previous = withAt(previous, previousPath.with(-1, name), value);
    }
  }
  return { previous, desired };
}

export interface ReplicaCountResult extends RequestBodies {
  /** For the user, if this update is the one that stops declaring the count. */
  notice?: string | undefined;
}

/**
 * Keeps the live replica count of a scalable object that no longer declares one. Removing the field would reset it to
 * its default, before or after an autoscaler is added. The count is sent until another field manager owns it.
 */
export async function preserveReplicaCount(
  { previous, desired }: RequestBodies,
  live: LiveField,
  classifier: FieldManagerClassifier,
  schemas: SchemaRegistry,
): Promise<ReplicaCountResult> {
  const removedFields = findNumberFields(live.getField("spec")).filter(
    (field) =>
      getAt(desired, ...field.path) === undefined &&
      (getAt(previous, ...field.path) !== undefined || classifier.getManagerNames(field, "self").length > 0),
  );
  const replicasPath = removedFields.length > 0 ? await schemas.getReplicasPath(getObjectRef(desired)) : undefined;
  const replicas = removedFields.find(({ path }) => formatPath(path) === replicasPath);
  if (!replicas) return { previous, desired };

  const { path, value } = replicas;
  const isNotable = getAt(previous, ...path) !== undefined && value !== 1;
  return {
    previous: withAt(previous, path, undefined),
    desired:
      classifier.getManagerNames(replicas, "manual", "controller").length > 0 ? desired : withAt(desired, path, value),
    notice: isNotable ? `${replicasPath} is no longer declared, and keeps its live value, ${value}.` : undefined,
  };
}

/** Reports from the stored outputs that an update keeps the replica count, for a preview that cannot make a dry run. */
export async function reportReplicaCount(
  schemas: SchemaRegistry,
  { inputs, state }: UpdateOptions,
  call: Call,
): Promise<void> {
  const bodies = { previous: state.applied, desired: inputs };
  const live = LiveField.fromObject(state.object, undefined);
  const { notice } = await preserveReplicaCount(bodies, live, new FieldManagerClassifier(undefined), schemas);
  if (notice && inputs.spec !== UNKNOWN) call.report.info("FieldRetained", `${formatObject(state.object)}: ${notice}`);
}

function findNumberFields(live: LiveField): LiveField[] {
  if (typeof live.value === "number") return [live];
  return isObject(live.value) ? Object.keys(live.value).flatMap((key) => findNumberFields(live.getField(key))) : [];
}
