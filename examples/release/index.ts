import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";

new k8s.helm.v3.Release("cache", {
  name: "cache",
  chart: "./chart",
  values: { size: new pulumi.Config().get("size") ?? "small" },
});
