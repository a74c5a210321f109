import { revertAdoption } from "../../apply/adoption.ts";
import type { ObjectState } from "../../apply/state.ts";
import { getHeldBy } from "../../apply/takeover.ts";
import type { ClusterDependencies } from "../../apply/writer.ts";
import { formatObject, getObjectRef, getUid } from "../../kinds/object.ts";
import type { DeploymentState } from "../../provider/deployment-state.ts";
import type { Call } from "../../pulumi/call.ts";

/**
 * Returns the object of `state`, which its resource adopted, to a previous owner that is in the program, as after a
 * reverted handover. Returns whether there is one, in which case the object must not be deleted.
 */
export async function returnAdoptedObject(
  dependencies: ClusterDependencies & { deployment: DeploymentState },
  { object, fieldManager }: ObjectState,
  call: Call,
): Promise<boolean> {
  const { deployment, cluster, clusterGuard } = dependencies;
  if (!fieldManager || getHeldBy(object) !== fieldManager) return false;
  if (deployment.getPhase(call.urn).name !== "unchecked") return false;
  try {
    const previousOwner = await deployment.findPreviousOwner(object, call);
    if (!previousOwner) return false;
    const live = await cluster.get(getObjectRef(object), call.signal);
    // A later adoption must stay in effect.
    if (!live || getUid(live) !== getUid(object) || getHeldBy(live) !== fieldManager) return false;
    await revertAdoption(dependencies, live, { manager: fieldManager, ...previousOwner }, call);
    return true;
  } catch (error) {
    if (clusterGuard.shouldRemoveFromState(formatObject(object), error, call)) return true;
    throw error;
  }
}
