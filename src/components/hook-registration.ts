// The engine also constructs a component for `--target`, `refresh` and `destroy --run-program`, so Construct does not
// imply a deployment. Hooks therefore depend on the children: the first real write of a child waits for the pre-hooks,
// and the post-hooks run only after such a write.

import { describeHooks, type HookStage } from "../helm/hooks/describe-hooks.ts";
import { formatHook, getHooksForEvent, type HookEvent, type Operation } from "../helm/hooks/hook.ts";
import { getCreationEvent, HookRunner } from "../helm/hooks/runner.ts";
import { getObjectKey, getObjectRef } from "../kinds/object.ts";
import type { Session } from "../provider/session.ts";
import type { Call } from "../pulumi/call.ts";
import { publishHooks } from "../system/plan-channel.ts";
import type { JsonObject } from "../util/json.ts";
import { formatMessage, ProviderError } from "../util/provider-error.ts";
import type { Child, ComponentRequest } from "./component.ts";
import { toTemporaryHook } from "./duplicate-hooks.ts";
import { InstallMarker } from "./install-marker.ts";

const PRE_HOOK_HINT = "The chart's objects wait for it. The next `pulumi up` runs the hooks again.";
const POST_INSTALL_HINT = "The chart's objects are deployed. The next `pulumi up` runs the hooks again.";
const POST_UPGRADE_HINT =
  "The chart's objects are deployed. The next `pulumi up` runs the hooks again if this one's Job or Pod is still there.";

interface HookedRegistration {
  /** The hook objects, with their namespaces set. */
  hooks: readonly JsonObject[];
  /** Whether any of the chart's objects existed before this run. */
  isDeployed: boolean;
  children: readonly Child[];
  register(): Promise<boolean>;
}

/** Calls `register` between the chart's pre- and post-hooks. A preview lists the hooks instead of running them. */
export async function registerWithHooks(
  { hooks: allHooks, isDeployed, children, register }: HookedRegistration,
  { session, call, preview }: ComponentRequest,
): Promise<void> {
  const runner = new HookRunner(session.cluster, await session.getWaiter(), call);
  const childKeys = new Set(children.map(({ ref }) => getObjectKey(ref)));
  const { hooks = [], duplicates = [] } = Object.groupBy(allHooks, (hook) =>
    childKeys.has(getObjectKey(getObjectRef(hook))) ? "duplicates" : "hooks",
  );
  const marker = await getInstallMarker(hooks, session, call);
  // A replacement deletes the old object under the child's previous URN.
  const childrenByUrn = new Map(
    children.flatMap((child) => [child.urn, ...child.aliasUrns].map((urn) => [urn, child])),
  );
  const hasOrdinaryChildren = children.some((child) => !child.isRegisteredFirst);
  let operation: Operation = isDeployed ? "upgrade" : "install";
  let preHooks: Promise<void> | undefined;
  // The engine checks a child only if it may write it.
  let isTargeted = false;
  let isWritten = false;

  /** Returns the hooks, with a temporary one for each duplicate of a child whose object does not exist yet. */
  const getPreHooks = async (): Promise<JsonObject[]> => {
    const temporaryHooks = duplicates.map(async (hook) => {
      const live = await session.cluster.get(getObjectRef(hook), call.signal);
      const isLeftover = live && operation === "install" && getCreationEvent(live) !== undefined;
      return !live || isLeftover ? [toTemporaryHook(hook)] : [];
    });
    return [...hooks, ...(await Promise.all(temporaryHooks)).flat()];
  };
  const runPreHooks = async (): Promise<void> => {
    await runner.runHooks(`pre-${operation}`, await getPreHooks(), PRE_HOOK_HINT);
    if (operation === "install") await marker?.create();
  };

  // Unregistered on return, because later deletions may be those of a destroy.
  using _callbacks = session.children.register([...childrenByUrn.keys()], {
    async adjustInputs(inputs, oldInputs, { urn }) {
      isTargeted = true;
      // A transform may have renamed every object, so that only the state shows that the chart is deployed.
      if (oldInputs && !childrenByUrn.get(urn)?.isRegisteredFirst && !preHooks) operation = "upgrade";
      return inputs;
    },
    onPreviewWrite() {
      isWritten = true;
    },
    async beforeWrite({ urn }) {
      // As in Helm, the chart's CRDs are created before the pre-install hooks.
      if (childrenByUrn.get(urn)?.isRegisteredFirst && operation === "install" && hasOrdinaryChildren) return;
      isWritten = true;
      if (!preHooks) {
        preHooks = runPreHooks();
        return preHooks;
      }
      // Only the first child reports the failure in full.
      await preHooks.catch((cause) => {
        throw new ProviderError(`not written, because a pre-${operation} hook failed.`, { code: "HookFailed", cause });
      });
    },
  });
  if (!(await register()) || !isTargeted) return;

  const postEvents = new Set(operation === "install" ? [] : await findUnfinishedEvents(hooks, runner, marker));
  if (isWritten) postEvents.add(`post-${operation}`);
  if (!preview) {
    if (postEvents.has("post-install")) {
      await runner.runHooks("post-install", hooks, POST_INSTALL_HINT);
      await marker?.delete();
    }
    if (postEvents.has("post-upgrade")) await runner.runHooks("post-upgrade", hooks, POST_UPGRADE_HINT);
    return;
  }
  const stages = [...postEvents].map((event): HookStage => [event, hooks]);
  if (isWritten) stages.unshift([`pre-${operation}`, await getPreHooks()]);
  const lines = stages.flatMap((stage) => formatHooks(...stage));
  if (lines.length === 0) return;
  publishHooks(call.urn, describeHooks(stages));
  call.report.info("Hook", formatMessage("the update will run these hooks, in this order:", ...lines));
}

/** Returns the marker of a chart that has post-install hooks, in the namespace of the first that has one. */
async function getInstallMarker(
  hooks: readonly JsonObject[],
  session: Session,
  call: Call,
): Promise<InstallMarker | undefined> {
  const namespaces = getHooksForEvent("post-install", hooks).map((hook) => getObjectRef(hook).namespace);
  if (namespaces.length === 0) return undefined;
  return new InstallMarker(session.cluster, namespaces.find(Boolean) ?? (await session.getDefaultNamespace()), call);
}

/** Returns the post-events whose hooks an earlier run should have completed and did not. */
async function findUnfinishedEvents(
  hooks: readonly JsonObject[],
  runner: HookRunner,
  marker: InstallMarker | undefined,
): Promise<HookEvent[]> {
  const events: HookEvent[] = [];
  if ((await marker?.exists()) ?? (await runner.isEventUnfinished("post-install", hooks))) events.push("post-install");
  if (await runner.isEventUnfinished("post-upgrade", hooks)) events.push("post-upgrade");
  return events;
}

function formatHooks(event: HookEvent, hooks: readonly JsonObject[]): string[] {
  return getHooksForEvent(event, hooks).map((hook) => `${event}: ${formatHook(hook)}`);
}
