import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";

const config = new pulumi.Config();
const labels = { app: "web" };

const settings = new k8s.core.v1.ConfigMap("settings", {
  data: { CURRENCY: "EUR" },
});

new k8s.apps.v1.Deployment("web", {
  metadata: { name: "web" },
  spec: {
    replicas: 2,
    progressDeadlineSeconds: config.getNumber("progressDeadlineSeconds") ?? 600,
    selector: { matchLabels: labels },
    template: {
      metadata: { labels },
      spec: {
        containers: [
          {
            name: "app",
            image: config.get("image") ?? "nginx:1.27",
            ports: [{ name: "http", containerPort: 80 }],
            envFrom: [{ configMapRef: { name: settings.metadata.name } }],
            resources: { limits: { memory: config.get("memory") ?? "2048Mi" } },
          },
        ],
      },
    },
  },
});

const service = new k8s.core.v1.Service("web", {
  metadata: { name: "web" },
  spec: { type: "LoadBalancer", selector: labels, ports: [{ port: 80, targetPort: "http" }] },
});

export const address = service.status.loadBalancer.ingress[0].ip;
