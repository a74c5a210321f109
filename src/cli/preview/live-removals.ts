// Plans deletions against the cluster, with the provider's own code. The state alone does not tell that an object has
// a new owner, is already gone or has the resource policy `keep`, nor which delete hooks a Release has.

import pLimit from "p-limit";
import { requireState } from "../../apply/state.ts";
import { findOtherOwner } from "../../apply/takeover.ts";
import { describeRemoval } from "../../diff/impact/object-change.ts";
import { getUid } from "../../kinds/object.ts";
import type { Session } from "../../provider/session.ts";
import { hasKeepPolicy } from "../../resources/object/guards.ts";
import { planUninstall } from "../../resources/release/preview/plan-uninstall.ts";
import { Release } from "../../resources/release/release.ts";
import { getStoredInputs } from "../../resources/release/state.ts";
import { createSilentCall, listProviders } from "../stack/providers.ts";
import { registerStateSecrets } from "../stack/secrets.ts";
import type { StackResource } from "../stack/state.ts";
import type { Step } from "./engine-events.ts";
import { findOwners, type IdentifiedChange, isRelease } from "./objects.ts";
import type { EngineRun } from "./run-engine.ts";

const MAX_CONCURRENT_RESOURCES = 32;

/**
 * Returns a function that plans a removal step of `run`, given the `resources` in the stack's state. That function
 * returns `undefined` if only the state can be read, as in render mode.
 */
export function createRemovalPlanner(
  run: EngineRun,
  resources: readonly StackResource[],
): (step: Step) => Promise<IdentifiedChange[] | undefined> {
  resources.forEach(registerStateSecrets);
  const ownersByUid = findOwners(run);
  const limit = pLimit(MAX_CONCURRENT_RESOURCES);
  const providers = listProviders(resources).filter(({ isRenderMode }) => !isRenderMode);
  const byUrn = new Map(providers.flatMap((it) => it.resources.map((resource) => [resource.urn, { resource, ...it }])));
  const remainingUrns = new Set(run.events.steps.flatMap(({ urn, operation }) => (operation === "delete" ? [] : urn)));

  return async (step) => {
    const found = byUrn.get(step.urn);
    if (!found || found.resource.id !== step.oldId) return undefined;
    const { resource, connect } = found;
    const session = await connect();
    if (!isRelease(step)) return limit(() => planDeletion(resource, session, remainingUrns.has(step.parentUrn ?? "")));
    // A release runs no delete hooks if other resources adopt its objects.
    for (const [uid, { urn }] of ownersByUid) session.deployment.setOwner(uid, { urn, isNew: false });
    return planUninstall(new Release(getStoredInputs(resource), session, createSilentCall(step.urn)), resource);
  };
}

/** `isPruned` means that the parent of the resource stays in the program. */
async function planDeletion(resource: StackResource, session: Session, isPruned: boolean): Promise<IdentifiedChange[]> {
  const state = requireState(resource);
  const live = await session.clusterGuard.findLiveObject(state, createSilentCall(resource.urn));
  if (!live) return [];
  const getRetainReason = (): string | undefined => {
    if (getUid(live) !== getUid(state.object)) return "someone else has recreated it";
    if (isPruned && hasKeepPolicy(state.object, resource.urn)) return "its resource policy is keep";
    const owner = findOtherOwner(state, live);
    return owner && `${owner} has taken it over`;
  };
  return [{ object: describeRemoval(live, getRetainReason(), state.secrets.object), uid: getUid(live) }];
}
