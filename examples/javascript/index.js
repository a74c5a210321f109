const k8s = require("@pulumi/kubernetes");
const pulumi = require("@pulumi/pulumi");

const settings = new k8s.core.v1.ConfigMap("settings", {
  data: { GREETING: new pulumi.Config().get("greeting") ?? "Hello" },
});

const labels = { app: "web" };
const container = { name: "web", image: "nginx:1.27", envFrom: [{ configMapRef: { name: settings.metadata.name } }] };
const web = new k8s.apps.v1.Deployment("web", {
  metadata: { name: "web" },
  spec: {
    selector: { matchLabels: labels },
    template: { metadata: { labels }, spec: { containers: [container] } },
  },
});

exports.ready = web.status.readyReplicas;
