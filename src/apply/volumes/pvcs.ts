// Finds and expands the PersistentVolumeClaims (PVCs) of a StatefulSet.

import { getPhase, getStringAt, isTerminating } from "../../await/rules/fields.ts";
import { formatObject, getObjectRef } from "../../kinds/object.ts";
import { isPvcOfTemplate, STORAGE_REQUEST } from "../../kinds/volume-claim-templates.ts";
import { PVCS } from "../../kube/api-resources.ts";
import type { Cluster } from "../../kube/cluster.ts";
import { ApiError, isRbacForbidden } from "../../kube/errors.ts";
import type { JsonObject } from "../../util/json.ts";
import { getAt, withAt } from "../../util/path.ts";
import { PreconditionError } from "../api-errors.ts";
import { getUidPrecondition, PROVIDER_MANAGER } from "../writer.ts";
import { isLargerSize } from "./sizes.ts";
import type { PvcExpansion, Resize } from "./types.ts";

/** The message of the admission plugin PersistentVolumeClaimResize. */
const NOT_EXPANDABLE = /must support resize/;

/** Lists the PVCs of `statefulSet` that `resizes` expand. Throws if one of `resizes` would have to shrink a PVC. */
export async function findPvcExpansions(
  cluster: Cluster,
  statefulSet: JsonObject,
  resizes: readonly Resize[],
  signal: AbortSignal,
): Promise<PvcExpansion[]> {
  if (resizes.length === 0) return [];
  // The controller finds a PVC by its name, so one that was restored from a snapshot may lack the selector's labels.
  const { items } = await cluster.client.list(PVCS, { namespace: getObjectRef(statefulSet).namespace, signal });
  return resizes.flatMap((resize) => {
    const { templateName, liveSize, desiredSize } = resize;
    const pvcs = items.filter((pvc) => isPvcOfTemplate(pvc, statefulSet, templateName) && !isTerminating(pvc));
    const larger = pvcs.find((pvc) => isLargerSize(getAt(pvc, ...STORAGE_REQUEST), desiredSize));
    if (larger && isLargerSize(liveSize, desiredSize)) {
      const summary = `the volumeClaimTemplate "${templateName}" cannot shrink from ${liveSize} to ${desiredSize}.`;
      throw new PreconditionError(summary, {
        code: "VolumeNotResizable",
        details: [
          `${formatObject(larger)} requests ${getAt(larger, ...STORAGE_REQUEST)}, and Kubernetes cannot shrink a volume.`,
        ],
        hint: `Set the size to ${liveSize} or more.`,
      });
    }
    const smaller = pvcs.filter((pvc) => isLargerSize(desiredSize, getAt(pvc, ...STORAGE_REQUEST)));
    return smaller.map((pvc) => ({ pvc, resize }));
  });
}

/** Raises the storage request of each PVC in `expansions`. The volumes are resized asynchronously. */
export async function expandPvcs(
  cluster: Cluster,
  expansions: readonly PvcExpansion[],
  options: { dryRun: boolean; signal?: AbortSignal },
): Promise<void> {
  for (const expansion of expansions) {
    const { pvc, resize } = expansion;
    const patch = withAt({ metadata: getUidPrecondition(pvc) }, STORAGE_REQUEST, resize.desiredSize);
    await cluster.client
      .mergePatch(PVCS, getObjectRef(pvc), patch, { ...options, fieldManager: PROVIDER_MANAGER })
      .catch((error: unknown) => Promise.reject(translateRejection(error, expansion)));
  }
}

/** Expands the PVCs of `statefulSet`, which another change replaces. Its replacement then finds them by their names. */
export async function expandPvcsBeforeReplacement(
  cluster: Cluster,
  statefulSet: JsonObject,
  resizes: readonly Resize[],
  signal: AbortSignal,
): Promise<void> {
  await expandPvcs(cluster, await findPvcExpansions(cluster, statefulSet, resizes, signal), { dryRun: false });
}

function translateRejection(error: unknown, { pvc, resize }: PvcExpansion): unknown {
  const isRejection = error instanceof ApiError && [400, 403, 422].includes(error.statusCode);
  const isForbidden: boolean = isRbacForbidden(error);
  if (!isRejection || isForbidden) return error;
  const createError = (reason: string, hint: string): PreconditionError =>
    new PreconditionError(`${formatObject(pvc)} cannot be expanded to ${resize.desiredSize}: ${reason}`, {
      code: "VolumeNotResizable",
      hint,
    });
  const revertHint = `Set the size back to ${resize.liveSize}.`;
  if (getPhase(pvc) !== "Bound") return createError("it is not bound.", `${revertHint} Or retry once it is bound.`);
  if (!NOT_EXPANDABLE.test(error.status.message)) return createError(error.status.message, revertHint);
  const className = getStringAt(pvc, "spec", "storageClassName");
  if (!className) return createError("it has no StorageClass.", revertHint);
  return createError(
    `its StorageClass ${className} does not allow volume expansion.`,
    `${revertHint} Or, if its driver can expand volumes, first set allowVolumeExpansion: true on the StorageClass.`,
  );
}
