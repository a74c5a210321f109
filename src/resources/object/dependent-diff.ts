import { withoutZeroValues } from "../../apply/normalize-inputs.ts";
import type { ReplacementRules } from "../../apply/replacement-rules.ts";
import type { UpdateOptions } from "../../apply/store.ts";
import { diffObjects } from "../../diff/compare.ts";
import { isConfigMapOrSecret } from "../../kinds/config-maps-and-secrets.ts";
import type { ObjectRef } from "../../kinds/object.ts";
import { getPodReferences } from "../../kinds/workloads.ts";
import type { DeploymentState } from "../../provider/deployment-state.ts";
import { toIdentity } from "../../provider/resource-phase.ts";
import type { Call } from "../../pulumi/call.ts";
import { type DiffResult, NO_CHANGE } from "../../pulumi/resource.ts";
import type { JsonObject } from "../../util/json.ts";

interface DependentDiffDependencies {
  deployment: DeploymentState;
  rules: ReplacementRules;
  /** Whether `object` may be deleted ahead of `cause`, which it depends on. */
  canDelete(object: JsonObject, cause: ObjectRef | undefined, call: Call): Promise<boolean>;
}

/**
 * Before a delete-first replacement, the engine diffs each dependent with what it takes from that object unknown, and
 * deletes those that would be replaced. A PVC cannot be deleted while Pods mount it, so the default result is the
 * conservative one. A ConfigMap or Secret comes back under its name, so its dependents are never deleted.
 */
export async function diffDependent(
  { deployment, rules, canDelete }: DependentDiffDependencies,
  options: UpdateOptions,
  call: Call,
): Promise<DiffResult> {
  const { object, applied } = options.state;
  // The cause is unknown if it has another provider.
  const cause = deployment.replacedRef;
  const { hasConfigMapOrSecretRef, hasPvcRef } = getPodReferences(object);
  if (cause ? isConfigMapOrSecret(cause) : hasConfigMapOrSecretRef && !hasPvcRef) return NO_CHANGE;
  const changes = diffObjects(await withoutZeroValues(applied), await withoutZeroValues(options.inputs), undefined);
  const replacing = [
    ...rules.getDefiniteReplacements(changes, options),
    ...rules.getLikelyReplacements(changes, options),
  ];
  if (replacing.length > 0) {
    if (!(await canDelete(object, cause, call))) return NO_CHANGE;
    deployment.dispatch(call.urn, { type: "dependent-diff", recorded: toIdentity(applied) });
  }
  return {
    changed: true,
    properties: changes.map((change) => ({ ...change, replaces: replacing.includes(change) })),
  };
}
