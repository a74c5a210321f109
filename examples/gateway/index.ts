import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";

const object = (properties: Record<string, k8s.types.input.apiextensions.v1.JSONSchemaProps>) => ({
  type: "object",
  properties,
});

const gateways = new k8s.apiextensions.v1.CustomResourceDefinition("gateways", {
  metadata: { name: "gateways.example.com" },
  spec: {
    group: "example.com",
    scope: "Namespaced",
    names: { kind: "Gateway", plural: "gateways" },
    versions: [
      {
        name: "v1",
        served: true,
        storage: true,
        schema: {
          openAPIV3Schema: object({
            spec: object({ kubeSpec: object({ service: object({ type: { type: "string" } }) }) }),
          }),
        },
      },
    ],
  },
});

// `pulumi config set misplace true` moves `service` up one level, where the API server would prune it as unknown.
const service = { type: "LoadBalancer" };
const spec = new pulumi.Config().getBoolean("misplace") ? { service } : { kubeSpec: { service } };

new k8s.apiextensions.CustomResource(
  "edge",
  { apiVersion: "example.com/v1", kind: "Gateway", metadata: { name: "edge" }, spec },
  { dependsOn: gateways },
);
