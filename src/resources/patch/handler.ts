import type { ObjectPlan } from "../../apply/plan.ts";
import { getIdentityChanges, type ReplacementRules } from "../../apply/replacement-rules.ts";
import type { UpdateOptions } from "../../apply/store.ts";
import { formatObject, getMetadataString, getObjectRef } from "../../kinds/object.ts";
import type { Call } from "../../pulumi/call.ts";
import type { DeleteRequest } from "../../pulumi/resource.ts";
import type { JsonObject } from "../../util/json.ts";
import { UNKNOWN } from "../../util/properties.ts";
import { ProviderError } from "../../util/provider-error.ts";
import { type HandlerDependencies, ObjectHandler } from "../object/handler.ts";
import type { PatchRegistry } from "./registry.ts";

/** A Patch is replaced only to target another object. */
const PATCH_RULES: ReplacementRules = {
  getDefiniteReplacements: getIdentityChanges,
  getLikelyReplacements: () => [],
  canReplaceOnRejection: () => false,
};

/** Handles a Patch resource, which owns some fields of an object that it neither creates nor deletes. */
export class PatchHandler<
  Dependencies extends HandlerDependencies = HandlerDependencies,
> extends ObjectHandler<Dependencies> {
  protected override readonly ownsObject = false;

  constructor(dependencies: Dependencies) {
    super(dependencies, PATCH_RULES);
  }

  protected override assignName(object: JsonObject): JsonObject {
    if (!this.dependencies.settings.enableServerSideApply) {
      const hint = "Set enableServerSideApply to true.";
      throw new ProviderError("a Patch needs server-side apply.", { code: "InvalidConfiguration", hint });
    }
    if (object.metadata === UNKNOWN || getMetadataString(object, "name")) return object;
    throw new ProviderError("a Patch must name the object that it edits.", {
      code: "InvalidInput",
      hint: "Set metadata.name.",
    });
  }
}

/** Adds for a cluster that a Patch is applied again when its target has lost its fields. */
export class ClusterPatchHandler extends PatchHandler<HandlerDependencies & { patches: PatchRegistry }> {
  override async delete(request: DeleteRequest, call: Call): Promise<void> {
    const { deployment, patches } = this.dependencies;
    await super.delete(request, call);
    const phase = deployment.getPhase(call.urn);
    patches.remove(call.urn, phase.name === "replacing" ? phase.state : undefined);
    // Another Patch may have the same field manager, and has then lost its fields too.
    await patches.reapply(getObjectRef(request.old.outputs.data), call);
  }

  protected override async refinePlan(plan: ObjectPlan, options: UpdateOptions, call: Call): Promise<ObjectPlan> {
    const { patches } = this.dependencies;
    patches.add(call.urn, options);
    if (plan.action !== "none" || !(await patches.needsReapply(options, call))) return plan;
    const text = `${formatObject(options.state.object)} lacks the fields of this Patch, so it is applied again.`;
    call.report.info("PatchReapplied", text);
    return { ...plan, action: "update", reason: "patched fields" };
  }

  protected override async afterWrite(options: UpdateOptions, { urn }: Call): Promise<void> {
    this.dependencies.patches.add(urn, options);
  }
}
