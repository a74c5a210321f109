import { CRD_GROUP_KIND, formatObject, getAnnotation, getObjectGroupKind } from "../kinds/object.ts";
import { rollsOutOnTemplateChange } from "../kinds/workloads.ts";
import type { Reporter } from "../pulumi/call.ts";
import type { JsonObject } from "../util/json.ts";
import { UNKNOWN } from "../util/properties.ts";

const DEFAULT_TIMEOUT_SECONDS = 600;
const PROPAGATION_POLICIES = ["Foreground", "Background", "Orphan"] as const;
const isInteger = (value: string): boolean => /^\+?\d+$/.test(value);

/** As in the Go provider, `skipAwait` skips the wait for deletion only for these kinds and for rolling workloads. */
const SKIPPABLE_KINDS = new Set(["Namespace", "Pod", "ReplicationController", "Job.batch"]);

/** No built-in controller runs anything on behalf of these, so a pass through the garbage collector would only cost time. */
const BACKGROUND_KINDS = new Set([
  "ConfigMap",
  "Secret",
  "Service",
  "ServiceAccount",
  ...["Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"].map((kind) => `${kind}.rbac.authorization.k8s.io`),
  CRD_GROUP_KIND,
  "HorizontalPodAutoscaler.autoscaling",
  "MutatingWebhookConfiguration.admissionregistration.k8s.io",
  "NetworkPolicy.networking.k8s.io",
  "PodDisruptionBudget.policy",
  "ValidatingWebhookConfiguration.admissionregistration.k8s.io",
]);

type PropagationPolicy = (typeof PROPAGATION_POLICIES)[number];
type AwaitAnnotation =
  "skipAwait" | "waitFor" | "timeoutSeconds" | "deletionPropagationPolicy" | "replaceUnready" | "rollbackOnFailure";

/** Returns the value of the annotation `pulumi.com/<name>`, or undefined if it is empty or unknown. */
export function getAwaitAnnotation(object: JsonObject, name: AwaitAnnotation): string | undefined {
  const value = getAnnotation(object, `pulumi.com/${name}`);
  return value === UNKNOWN ? undefined : value || undefined;
}

export function hasSkipAwait(inputs: JsonObject): boolean {
  return getAwaitAnnotation(inputs, "skipAwait") === "true";
}

export function skipsDeletionWait(inputs: JsonObject): boolean {
  return hasSkipAwait(inputs) && (rollsOutOnTemplateChange(inputs) || SKIPPABLE_KINDS.has(getObjectGroupKind(inputs)));
}

/** Returns `customTimeoutSeconds` (the resource option), or else the annotation's value, or else the default. */
export function getTimeoutSeconds(inputs: JsonObject, customTimeoutSeconds: number | undefined): number {
  const value = getAwaitAnnotation(inputs, "timeoutSeconds") ?? "";
  return customTimeoutSeconds || (isInteger(value) ? Number(value) : DEFAULT_TIMEOUT_SECONDS);
}

/** Returns the annotation's policy, or else the default for the kind of `inputs`. */
export function getPropagationPolicy(inputs: JsonObject): PropagationPolicy {
  const defaultPolicy = BACKGROUND_KINDS.has(getObjectGroupKind(inputs)) ? "Background" : "Foreground";
  return parsePropagationPolicy(getAwaitAnnotation(inputs, "deletionPropagationPolicy") ?? "") ?? defaultPolicy;
}

function parsePropagationPolicy(value: string): PropagationPolicy | undefined {
  return PROPAGATION_POLICIES.find((policy) => policy.toLowerCase() === value.toLowerCase());
}

/** Throws if the `waitFor` annotation of `inputs` is malformed, and warns of each annotation that has no effect. */
export async function validateAwaitAnnotations(inputs: JsonObject, report: Reporter): Promise<void> {
  const isJob = getObjectGroupKind(inputs) === "Job.batch";
  const warnUnless = (name: AwaitAnnotation, isValid: (value: string) => boolean, hint: string): void => {
    const value = getAwaitAnnotation(inputs, name);
    if (value === undefined || isValid(value)) return;
    report.warn(
      "InvalidInput",
      `${formatObject(inputs)}: the annotation pulumi.com/${name}: ${JSON.stringify(value)} has no effect. ${hint}`,
    );
  };
  for (const flag of ["skipAwait", "replaceUnready", "rollbackOnFailure"] as const) {
    warnUnless(flag, (value) => value === "true" || value === "false", 'Only "true" enables it.');
  }
  warnUnless("replaceUnready", (value) => value !== "true" || isJob, "It is for Jobs only.");
  warnUnless(
    "rollbackOnFailure",
    (value) => value !== "true" || (rollsOutOnTemplateChange(inputs) && !hasSkipAwait(inputs)),
    "It is for Deployments, StatefulSets and DaemonSets that are awaited.",
  );
  warnUnless("timeoutSeconds", isInteger, 'Write the seconds as an integer, such as "300".');
  warnUnless(
    "deletionPropagationPolicy",
    (value) => parsePropagationPolicy(value) !== undefined,
    'Write "foreground", "background" or "orphan". By default, dependents are deleted with the object.',
  );
  warnUnless("waitFor", () => !hasSkipAwait(inputs), "pulumi.com/skipAwait disables every wait.");

  const waitFor = getAwaitAnnotation(inputs, "waitFor");
  if (waitFor !== undefined && !hasSkipAwait(inputs)) (await import("./rules/wait-for.ts")).parseWaitFor(waitFor);
}
