// The SDKs register the children of a Chart v3 and of the version 1 manifest components in no order, and a large CRD
// last. Its custom resources can then occupy all of the engine's `--parallel` workers while they wait for it, so that the
// engine never creates it. When that happens, the provider creates the CRD itself.

import { createObject } from "../apply/create.ts";
import { EARLY_CRD_MANAGER } from "../apply/early-crd.ts";
import { withDashedKeys } from "../apply/extension-keys.ts";
import { ObjectWriter } from "../apply/writer.ts";
import { formatObject, getObjectGroupKind, getObjectRef, isCrd } from "../kinds/object.ts";
import type { ChildCallbacks } from "../provider/child-registry.ts";
import type { Session } from "../provider/session.ts";
import type { Call } from "../pulumi/call.ts";
import { getCrdGroupKind } from "../schema/open-api-schema.ts";
import type { JsonObject } from "../util/json.ts";
import type { Properties } from "../util/properties.ts";
import { formatMessage, getErrorMessage } from "../util/provider-error.ts";

/** The engine creates a new resource right after its Check. If it takes this long, no worker is free. */
const DEADLOCK_TIMEOUT_MS = 1000;

const detectors = new WeakMap<Session, CrdDeadlockDetector>();

/** Prevents a deadlock on the CRDs among `objects`, which become children of components of `parentTypes`. */
export function preventCrdDeadlock(objects: readonly JsonObject[], parentTypes: string[], session: Session): void {
  if (session.settings.renderYamlToDirectory !== undefined) return;
  const detector = detectors.getOrInsertComputed(session, () => new CrdDeadlockDetector(session));
  session.children.registerByParentType(parentTypes, detector);
  for (const crd of objects.filter(isCrd)) detector.pendingCrds.set(getCrdGroupKind(crd), crd);
}

class CrdDeadlockDetector implements ChildCallbacks {
  /** By the group and kind that they define, the CRDs that the engine may have yet to create. */
  readonly pendingCrds: Map<string, JsonObject> = new Map();
  readonly #session: Session;
  /** By URN, the group and kind that each new child defines, if it is a CRD, or else has. */
  readonly #newChildren = new Map<string, { groupKind: string; isDefinition: boolean }>();
  /** By group and kind, a real write that the engine has started. A preview starts none. */
  readonly #startedWrites = new Map<string, Call>();
  #lastCheck: { urn: string; timer: NodeJS.Timeout } | undefined;

  constructor(session: Session) {
    this.#session = session;
  }

  async adjustInputs(inputs: Properties, oldInputs: Properties | undefined, { urn }: Call): Promise<Properties> {
    clearTimeout(this.#lastCheck?.timer);
    const isDefinition = isCrd(inputs.data);
    const groupKind = isDefinition ? getCrdGroupKind(inputs.data) : getObjectGroupKind(inputs.data);
    if (oldInputs) {
      if (isDefinition) this.pendingCrds.delete(groupKind);
      return inputs;
    }
    // Unlike the rendered CRD, this one has been through the program's transforms.
    if (isDefinition) this.pendingCrds.set(groupKind, withDashedKeys(inputs).data);
    this.#newChildren.set(urn, { groupKind, isDefinition });
    this.#lastCheck = { urn, timer: setTimeout(() => this.#createAwaitedCrds(), DEADLOCK_TIMEOUT_MS).unref() };
    return inputs;
  }

  async beforeWrite(call: Call): Promise<void> {
    if (this.#lastCheck?.urn === call.urn) clearTimeout(this.#lastCheck.timer);
    const child = this.#newChildren.get(call.urn);
    if (child?.isDefinition) this.pendingCrds.delete(child.groupKind);
    else if (child) this.#startedWrites.set(child.groupKind, call);
  }

  #createAwaitedCrds(): void {
    for (const [groupKind, crd] of this.pendingCrds) {
      const call = this.#startedWrites.get(groupKind);
      if (!call || call.signal.aborted) continue;
      this.pendingCrds.delete(groupKind);
      createEarlyCrd(crd, this.#session, call).catch((error: unknown) => {
        const summary = `${formatObject(crd)} could not be created ahead of its resource:`;
        call.report.warn("NoKindMatch", formatMessage(summary, getErrorMessage(error)));
      });
    }
  }
}

/** Creates `crd` unless it exists. `call` is the write of a custom resource that waits for it. */
async function createEarlyCrd(crd: JsonObject, session: Session, call: Call): Promise<void> {
  const ref = getObjectRef(crd);
  if (await session.cluster.get(ref, call.signal)) return;
  const settings = { ...session.settings, enableServerSideApply: true, upsertExistingObjects: false };
  const writer = await ObjectWriter.create(session, ref, { dryRun: false, isStrict: false }, call);
  const options = { writer, inputs: crd, manager: EARLY_CRD_MANAGER, isDeleteBeforeReplace: false };
  await createObject({ ...session, settings }, options, call);
  const cause = "its custom resources use up the engine's --parallel limit";
  call.report.info("NoKindMatch", `${formatObject(crd)} is created ahead of its resource, because ${cause}.`);
}
