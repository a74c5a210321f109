// The readiness criteria of common operators' custom resources, as each project's API reference defines them.

/** An RFC 9535 filter expression in which `@` is the live object, such as `@.spec.suspend == true`. */
export type Filter = string;

/** A state of an object that `when` detects. */
export interface FieldCheck {
  when: Filter;
  /** A clause for messages. `{.path}` stands for the value at that JSONPath. */
  reason: string;
  hint?: string;
}

/** Requirements on a list of conditions, by condition type. */
export interface ConditionCriteria {
  /** Must be present and `True`. */
  required?: string[];
  /** Must be `True` if present. */
  optional?: string[];
  /** Must not be `True`. */
  blocking?: string[];
}

/** Requirements on a list in `status` whose entries have their own conditions. */
export interface EntryCriteria extends ConditionCriteria {
  statusField: string;
  /** The list in `spec` of which each item needs an entry. Default: the entries that exist are checked. */
  specField?: string;
  /** Names an entry in messages. `{.path}` stands for the value at that JSONPath in the entry. */
  label: string;
}

/** When the objects of some kinds are ready. The criteria are evaluated in the order of these properties. */
export interface OperatorCriteria {
  /** `Kind.group` names, or a filter for kinds that have no fixed group. */
  appliesTo: string[] | Filter;
  /** The operator has nothing to reconcile for such an object, so it is ready. */
  staticWhen?: Filter;
  /** The operator does not reconcile the object in these states, so the wait ends with a warning. */
  suspended?: FieldCheck[];
  /** The field of `status` whose value starts with the observed generation. Default: `observedGeneration`. */
  generation?: { statusField: string; unless?: Filter };
  /** The operator does not retry from these states. */
  failed?: FieldCheck[];
  waiting?: FieldCheck[];
  conditions?: ConditionCriteria;
  entries?: EntryCriteria;
}

function qualifyKinds(group: string, ...kinds: string[]): string[] {
  return kinds.map((kind) => `${kind}.${group}`);
}

function buildConditionFilter(type: string, predicate: string = "@.status == 'True'"): Filter {
  return `@.status.conditions[?@.type == '${type}' && ${predicate}]`;
}

/** Returns a check that applies if the condition `type` satisfies `predicate`, and that reports its message. */
function buildConditionCheck(type: string, predicate?: string): FieldCheck {
  const path = `.status.conditions[?@.type == '${type}']`;
  return {
    when: buildConditionFilter(type, predicate),
    reason: `its condition ${type} is {${path}.status} ({${path}.reason}: {${path}.message})`,
  };
}

/** Returns the criteria of an object that runs once, and reports its progress in `status[field]`. */
function buildCompletionCriteria(
  field: string,
  { success, failure, messageField }: { success: string; failure: string; messageField: string },
): Pick<OperatorCriteria, "failed" | "waiting"> {
  const reason = `its ${field} is {.status.${field}} ({.status.${messageField}})`;
  return {
    failed: [{ when: `match(@.status.${field}, '${failure}')`, reason }],
    waiting: [{ when: `@.status.${field} != '${success}'`, reason }],
  };
}

const READY: ConditionCriteria = { required: ["Ready"] };

const CERT_MANAGER: OperatorCriteria[] = [
  { appliesTo: qualifyKinds("cert-manager.io", "Certificate", "Issuer", "ClusterIssuer"), conditions: READY },
  {
    appliesTo: ["CertificateRequest.cert-manager.io"],
    failed: [
      buildConditionCheck("Denied"),
      buildConditionCheck("InvalidRequest"),
      buildConditionCheck("Ready", "match(@.reason, 'Failed|Denied')"),
    ],
    conditions: READY,
  },
  {
    appliesTo: qualifyKinds("acme.cert-manager.io", "Order", "Challenge"),
    ...buildCompletionCriteria("state", {
      success: "valid",
      failure: "invalid|expired|errored",
      messageField: "reason",
    }),
  },
  { appliesTo: ["Bundle.trust.cert-manager.io"], conditions: { required: ["Synced"] } },
];

const EXTERNAL_SECRETS: OperatorCriteria[] = [
  {
    appliesTo: qualifyKinds("external-secrets.io", "ExternalSecret", "PushSecret"),
    generation: {
      statusField: "syncedResourceVersion",
      // With these settings an edit starts no sync. After a failed sync, the Ready condition has the cause.
      unless: [
        "@.spec.refreshPolicy == 'CreatedOnce'",
        "@.spec.refreshPolicy != 'OnChange' && match(@.spec.refreshInterval, '(0+[a-z]*)+')",
        "@.spec.target.immutable == true",
        buildConditionFilter("Ready", "@.status == 'False'"),
      ].join(" || "),
    },
    conditions: READY,
  },
  {
    appliesTo: qualifyKinds(
      "external-secrets.io",
      "SecretStore",
      "ClusterSecretStore",
      "ClusterExternalSecret",
      "ClusterPushSecret",
    ),
    conditions: READY,
  },
];

const CLOUDNATIVE_PG: OperatorCriteria[] = [
  {
    appliesTo: ["Cluster.postgresql.cnpg.io"],
    suspended: [
      { when: "@.metadata.annotations['cnpg.io/hibernation'] == 'on'", reason: "it is hibernated" },
      {
        when: "@.metadata.annotations['cnpg.io/reconciliationLoop'] == 'disabled'",
        reason: "its reconciliation loop is disabled",
      },
    ],
    waiting: [
      {
        when: "@.status.phase != 'Cluster in healthy state'",
        reason: "its phase is {.status.phase} ({.status.phaseReason})",
      },
      {
        when: "!(@.status.readyInstances >= @.spec.instances)",
        reason: "fewer than {.spec.instances} instances are ready",
      },
    ],
    conditions: { optional: ["Ready"] },
  },
  {
    appliesTo: ["Backup.postgresql.cnpg.io"],
    ...buildCompletionCriteria("phase", {
      success: "completed",
      failure: "failed|invalid backup definition",
      messageField: "error",
    }),
  },
  {
    appliesTo: qualifyKinds("postgresql.cnpg.io", "Database", "DatabaseRole", "Publication", "Subscription"),
    waiting: [{ when: "@.status.applied != true", reason: "it is not applied ({.status.message})" }],
  },
];

const GATEWAY_GROUP = "gateway.networking.k8s.io";
const GATEWAY_API: OperatorCriteria[] = [
  { appliesTo: qualifyKinds(GATEWAY_GROUP, "GatewayClass"), conditions: { required: ["Accepted"] } },
  {
    appliesTo: qualifyKinds(GATEWAY_GROUP, "Gateway", "ListenerSet"),
    conditions: { required: ["Accepted", "Programmed"], optional: ["ResolvedRefs"] },
    entries: {
      statusField: "listeners",
      specField: "listeners",
      label: "listener {.name}",
      optional: ["Accepted", "ResolvedRefs", "Programmed"],
      blocking: ["Conflicted"],
    },
  },
  {
    appliesTo: qualifyKinds(GATEWAY_GROUP, "HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute"),
    staticWhen: "!@.spec.parentRefs[0] && !@.status.parents[0]",
    entries: {
      statusField: "parents",
      specField: "parentRefs",
      label: "parent {.parentRef.name}",
      required: ["Accepted"],
      optional: ["ResolvedRefs", "Programmed"],
      blocking: ["PartiallyInvalid"],
    },
  },
  {
    // A policy has ancestors only once a route uses its Service, and that route may depend on the policy.
    appliesTo: qualifyKinds(GATEWAY_GROUP, "BackendTLSPolicy"),
    suspended: [{ when: "!@.status.ancestors[0]", reason: "no Gateway uses it yet" }],
    entries: {
      statusField: "ancestors",
      label: "ancestor {.ancestorRef.name}",
      required: ["Accepted"],
      optional: ["ResolvedRefs"],
    },
  },
];

const FLUX: OperatorCriteria[] = [
  {
    appliesTo: [
      ...qualifyKinds(
        "source.toolkit.fluxcd.io",
        "GitRepository",
        "OCIRepository",
        "Bucket",
        "HelmRepository",
        "HelmChart",
      ),
      ...qualifyKinds("image.toolkit.fluxcd.io", "ImageRepository", "ImagePolicy", "ImageUpdateAutomation"),
      "Kustomization.kustomize.toolkit.fluxcd.io",
      "HelmRelease.helm.toolkit.fluxcd.io",
      "Receiver.notification.toolkit.fluxcd.io",
    ],
    staticWhen: "@.kind == 'HelmRepository' && @.spec.type == 'oci'",
    suspended: [{ when: "@.spec.suspend == true", reason: "it is suspended" }],
    failed: [buildConditionCheck("Stalled")],
    conditions: { required: ["Ready"], blocking: ["Reconciling"] },
  },
];

const ARGO_ROLLOUTS: OperatorCriteria[] = [
  {
    appliesTo: ["Rollout.argoproj.io"],
    suspended: [{ when: "@.spec.paused == true", reason: "it is paused" }],
    failed: [{ when: "@.status.abort == true", reason: "its update was aborted ({.status.message})" }],
    waiting: [
      {
        when: "@.status.phase == 'Paused'",
        reason: "it is paused ({.status.message})",
        hint: 'Promote the Rollout, or annotate it with pulumi.com/skipAwait: "true" if it is promoted after the update.',
      },
      { when: "@.status.phase != 'Healthy'", reason: "its phase is {.status.phase} ({.status.message})" },
      {
        when: `@.metadata.annotations['rollout.argoproj.io/workload-generation'] && @.status.workloadObservedGeneration &&
          @.metadata.annotations['rollout.argoproj.io/workload-generation'] != @.status.workloadObservedGeneration`,
        reason: "its controller has not observed the latest generation of its workloadRef",
      },
    ],
  },
  {
    appliesTo: qualifyKinds("argoproj.io", "AnalysisRun", "Experiment"),
    ...buildCompletionCriteria("phase", {
      success: "Successful",
      failure: "Failed|Error|Inconclusive",
      messageField: "message",
    }),
  },
];

const CROSSPLANE_PAUSE: FieldCheck[] = [
  { when: "@.metadata.annotations['crossplane.io/paused'] == 'true'", reason: "it is paused" },
];
const CROSSPLANE: OperatorCriteria[] = [
  {
    appliesTo: qualifyKinds("pkg.crossplane.io", "Provider", "Configuration", "Function"),
    suspended: CROSSPLANE_PAUSE,
    conditions: { required: ["Installed", "Healthy"] },
  },
  {
    appliesTo: ["CompositeResourceDefinition.apiextensions.crossplane.io"],
    conditions: { required: ["Established"], optional: ["Offered"] },
  },
  {
    appliesTo: ["ManagedResourceDefinition.apiextensions.crossplane.io"],
    staticWhen: "@.spec.state != 'Active'",
    conditions: { required: ["Established"] },
  },
  {
    // Managed resources, composite resources of Crossplane 2 and 1, and claims.
    appliesTo: [
      "@.spec.forProvider && (@.spec.providerConfigRef || search(@.apiVersion, '(crossplane|upbound)[.]io/'))",
      "@.spec.crossplane",
      "@.spec.compositionUpdatePolicy",
      "@.spec.compositeDeletePolicy",
    ].join(" || "),
    suspended: CROSSPLANE_PAUSE,
    conditions: { required: ["Synced", "Ready"], optional: ["LastAsyncOperation"] },
  },
];

const PROMETHEUS_OPERATOR: OperatorCriteria[] = [
  {
    appliesTo: qualifyKinds("monitoring.coreos.com", "Prometheus", "PrometheusAgent", "Alertmanager", "ThanosRuler"),
    suspended: [{ when: "@.spec.paused == true", reason: "it is paused" }],
    conditions: { required: ["Reconciled", "Available"] },
  },
];

const KEDA: OperatorCriteria[] = [
  {
    // The Active condition says only whether a trigger fires now.
    appliesTo: qualifyKinds("keda.sh", "ScaledObject", "ScaledJob"),
    suspended: [
      {
        when: `${buildConditionFilter("Paused")} && !${buildConditionFilter("Ready", "@.status == 'False'")}`,
        reason: "it is paused",
      },
    ],
    conditions: { required: ["Ready"], blocking: ["Fallback"] },
  },
];

/** The first entry that applies to an object decides its readiness. */
export const OPERATOR_CRITERIA: readonly OperatorCriteria[] = [
  ...CERT_MANAGER,
  ...EXTERNAL_SECRETS,
  ...CLOUDNATIVE_PG,
  ...GATEWAY_API,
  ...FLUX,
  ...ARGO_ROLLOUTS,
  ...PROMETHEUS_OPERATOR,
  ...KEDA,
  ...CROSSPLANE,
];
