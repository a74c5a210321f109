// The kinds that random histories edit. No choice equals a default, so each real edit shows on the live object.
import type { Json } from "../../../sandbox/api.ts";
import { buildWorkloadSpec } from "../../support/objects.ts";
import { buildObjectSchema, STRING_SCHEMA } from "../../support/programs.ts";

/** A field that is absent or has one of `choices`. Choices may be equivalent. */
export interface MutableField {
  path: string;
  choices: Json[];
  isRequired?: boolean;
  /** The value is managed as one piece, so a manual edit of it is wholly undone. */
  isAtomic?: boolean;
}

export interface Kind {
  apiVersion: string;
  kind: string;
  buildBase(name: string): Json;
  mutableFields: MutableField[];
}

const atomicField = (path: string, ...choices: Json[]): MutableField => ({ path, choices, isAtomic: true });
const mergedField = (path: string, ...choices: Json[]): MutableField => ({ path, choices });
const requiredField = (path: string, ...choices: Json[]): MutableField => ({ path, choices, isRequired: true });

const buildEnvVar = (name: string, value = "1") => ({ name, value });
const [A, B, C] = ["A", "B", "C"].map((name) => buildEnvVar(name));
const fromField = { name: "A", valueFrom: { fieldRef: { fieldPath: "metadata.name" } } };
const buildRule = (...verbs: string[]) => ({ apiGroups: [""], resources: ["pods"], verbs });

function listPodFields(spec: string): MutableField[] {
  const container = `${spec}/containers/0`;
  return [
    { ...requiredField(`${container}/image`, "app:1", "app:2"), isAtomic: true },
    atomicField(`${container}/args`, ["a"], ["b", "a"], []),
    mergedField(
      `${container}/env`,
      [A],
      [A, B],
      [B, A],
      [C, A, B],
      [buildEnvVar("A", "2")],
      [fromField, B],
      [A, A],
      [],
    ),
    mergedField(
      `${container}/ports`,
      [{ containerPort: 80 }],
      [{ containerPort: 81 }],
      [{ containerPort: 80 }, { containerPort: 80, protocol: "UDP" }],
    ),
    mergedField(
      `${container}/resources`,
      { limits: { memory: "2Gi" } },
      { limits: { memory: "2048Mi", cpu: 0.5 } },
      { limits: { memory: "2Gi", cpu: "500m" } },
    ),
    mergedField(
      `${container}/readinessProbe`,
      { tcpSocket: { port: 80 } },
      { httpGet: { port: 80 } },
      { httpGet: { port: 80 }, periodSeconds: 3 },
    ),
    mergedField(`${spec}/volumes`, [{ name: "v", emptyDir: {} }], [{ name: "v", configMap: { name: "c" } }]),
    atomicField(`${spec}/nodeSelector`, { zone: "a" }, { zone: "a", disk: "ssd" }, {}),
    atomicField(`${spec}/automountServiceAccountToken`, false, true),
    mergedField(`${spec}/hostIPC`, false, true),
  ];
}

const COMMON_FIELDS = [
  atomicField("metadata/labels/tier", "front", "back", ""),
  atomicField("metadata/annotations/note", "one", "two"),
];
const buildJobSpec = (name: string) => ({ template: buildWorkloadSpec(name, {}, { restartPolicy: "Never" }).template });

export const WIDGET_SCHEMA = buildObjectSchema({
  size: { type: "integer" },
  enabled: { type: "boolean" },
  tags: { type: "object", additionalProperties: STRING_SCHEMA },
  steps: {
    type: "array",
    items: buildObjectSchema({ run: STRING_SCHEMA, shell: { ...STRING_SCHEMA, default: "sh" } }),
  },
  members: {
    type: "array",
    "x-kubernetes-list-type": "map",
    "x-kubernetes-list-map-keys": ["name"],
    items: buildObjectSchema({ name: STRING_SCHEMA, value: STRING_SCHEMA }, { required: ["name"] }),
  },
});

export function listKinds(group: string): Kind[] {
  const defineKind = (
    apiVersion: string,
    name: string,
    buildBase: Kind["buildBase"],
    ...mutableFields: MutableField[]
  ): Kind => ({
    apiVersion,
    kind: name,
    buildBase,
    mutableFields: [...COMMON_FIELDS, ...mutableFields],
  });
  return [
    defineKind("v1", "ConfigMap", () => ({}), atomicField("data/a", "1", "2", ""), atomicField("data/b", "1", "2")),
    defineKind(
      "v1",
      "Secret",
      () => ({}),
      atomicField("data/a", "b25l", "dHdv"),
      mergedField("stringData/b", "first", "second"),
      mergedField("data/c", "b25l", "b25l\n"),
    ),
    defineKind(
      "v1",
      "ServiceAccount",
      () => ({}),
      atomicField("imagePullSecrets", [{ name: "a" }], [{ name: "b" }, { name: "a" }], []),
    ),
    defineKind(
      "v1",
      "Service",
      () => ({}),
      requiredField(
        "spec/ports",
        [{ port: 80 }],
        [{ port: 81 }],
        [
          { name: "a", port: 80 },
          { name: "b", port: 80, protocol: "UDP" },
        ],
        [{ port: 80, targetPort: "http" }],
      ),
      atomicField("spec/selector", { app: "a" }, { app: "a", track: "b" }),
      mergedField("spec/sessionAffinity", "ClientIP"),
      mergedField("spec/type", "NodePort"),
    ),
    defineKind("v1", "ResourceQuota", () => ({}), mergedField("spec/hard/requests.storage", "1Ti", "1024Gi", "2Ti"), {
      ...requiredField("spec/hard/pods", "1k", "2k"),
      isAtomic: true,
    }),
    defineKind(
      "apps/v1",
      "Deployment",
      (name) => ({ spec: { ...buildWorkloadSpec(name), replicas: 0 } }),
      mergedField("spec/strategy", { type: "Recreate" }, { rollingUpdate: { maxSurge: 2 } }),
      atomicField("spec/minReadySeconds", 0, 5),
      ...listPodFields("spec/template/spec"),
    ),
    defineKind(
      "apps/v1",
      "StatefulSet",
      (name) => ({ spec: { ...buildWorkloadSpec(name), replicas: 0 } }),
      requiredField("spec/serviceName", "a", "b"),
      ...listPodFields("spec/template/spec"),
    ),
    defineKind(
      "batch/v1",
      "Job",
      (name) => ({ spec: { ...buildJobSpec(name), suspend: true } }),
      requiredField("spec/template/spec/containers/0/image", "app:1", "app:2"),
      atomicField("spec/activeDeadlineSeconds", 600, 700),
    ),
    defineKind(
      "batch/v1",
      "CronJob",
      (name) => ({ spec: { suspend: true, jobTemplate: { spec: buildJobSpec(name) } } }),
      requiredField("spec/schedule", "@daily", "@weekly"),
      ...listPodFields("spec/jobTemplate/spec/template/spec"),
    ),
    defineKind(
      "rbac.authorization.k8s.io/v1",
      "Role",
      () => ({}),
      atomicField("rules", [], [buildRule("get")], [buildRule("list"), buildRule("get")]),
    ),
    defineKind(
      "networking.k8s.io/v1",
      "NetworkPolicy",
      () => ({ spec: { podSelector: {}, policyTypes: ["Ingress"] } }),
      atomicField("spec/ingress", [], [{}], [{ ports: [{ port: 80 }] }]),
    ),
    defineKind(
      "policy/v1",
      "PodDisruptionBudget",
      () => ({}),
      requiredField("spec", { minAvailable: 1 }, { maxUnavailable: "50%" }, { minAvailable: 0 }),
    ),
    defineKind(
      `${group}/v1`,
      "Widget",
      () => ({ spec: {} }),
      { ...requiredField("spec/size", 0, 1), isAtomic: true },
      atomicField("spec/enabled", false, true),
      mergedField("spec/tags", {}, { a: "1" }, { a: "", b: "2" }),
      atomicField("spec/steps", [], [{ run: "a" }], [{ run: "a", shell: "bash" }], [{ run: "b" }, { run: "a" }]),
      mergedField("spec/members", [], [A], [B, A], [A, B], [buildEnvVar("A", "2")]),
    ),
  ];
}
