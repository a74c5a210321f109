import { join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { measureLifecycle } from "../lifecycle.ts";
import { mapRange, type Workload } from "../workload.ts";

/** Registers a Deployment `name` whose Pods run `container`. */
export function createDeployment(
  name: string,
  container: Omit<k8s.types.input.core.v1.Container, "name">,
  provider?: k8s.Provider,
): k8s.apps.v1.Deployment {
  const labels = { app: name };
  const template = { metadata: { labels }, spec: { containers: [{ name: "app", ...container }] } };
  return new k8s.apps.v1.Deployment(name, { spec: { selector: { matchLabels: labels }, template } }, { provider });
}

/** Registers a ConfigMap, a Deployment and a Service. The edit changes the image of the application at `index` 0. */
export function createApplication(index: number, isEdited: boolean, provider?: k8s.Provider): void {
  const name = `app-${index}`;
  const data = { LOG_LEVEL: "info", REGION: "north" };
  const configMap = new k8s.core.v1.ConfigMap(name, { metadata: { name }, data }, { provider });
  const container = {
    image: isEdited && index === 0 ? "app:2" : "app:1",
    ports: [{ name: "http", containerPort: 8080 }],
    envFrom: [{ configMapRef: { name: configMap.metadata.name } }],
    resources: { requests: { cpu: "100m", memory: "128Mi" }, limits: { memory: "256Mi" } },
  };
  createDeployment(name, container, provider);
  const spec = { selector: { app: name }, ports: [{ port: 80, targetPort: "http" }] };
  new k8s.core.v1.Service(name, { spec }, { provider });
}

/** Returns a workload of `fullCount` applications, before scaling. */
export const createApplicationsWorkload =
  (fullCount: number): Workload =>
  (settings) => {
    const count = settings.scaleCount(fullCount);
    return measureLifecycle(`${count * 3} plain objects`, settings, async (_, isEdited) => ({
      program: () => void mapRange(count, (index) => createApplication(index, isEdited)),
    }));
  };

/** The edit changes a label of every object, as a new version of a chart does. */
export const measureNewVersion: Workload = (settings) => {
  const count = settings.scaleCount(30);
  return measureLifecycle(`${count * 3} objects, each relabelled by the edit`, settings, async (_, isEdited) => ({
    program() {
      const labels = { "app.kubernetes.io/version": isEdited ? "1.1.0" : "1.0.0" };
      pulumi.runtime.registerStackTransformation(({ props, opts }) => ({
        props: { ...props, metadata: { ...props.metadata, labels } },
        opts,
      }));
      mapRange(count, (index) => createApplication(index, false));
    },
  }));
};

export const measureRenderMode: Workload = (settings) => {
  const count = settings.scaleCount(100);
  return measureLifecycle(`${count * 3} objects rendered to a directory`, settings, async (stack, isEdited) => ({
    program() {
      const provider = new k8s.Provider("files", { renderYamlToDirectory: join(stack.directory, "rendered") });
      mapRange(count, (index) => createApplication(index, isEdited, provider));
    },
  }));
};

/** Each explicit provider is a separate process, and manages one application. */
export const measureExplicitProviders: Workload = (settings) => {
  const count = settings.scaleCount(10);
  return measureLifecycle(`${count} explicit providers`, settings, async ({ kube: { namespace } }, isEdited) => ({
    program() {
      mapRange(count, (index) =>
        createApplication(index, isEdited, new k8s.Provider(`cluster-${index}`, { namespace })),
      );
    },
  }));
};
