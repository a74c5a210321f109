import { join } from "node:path";
import type { TestContext } from "node:test";
import type { Json } from "../../sandbox/api.ts";
import { preserveGeneratedValues } from "../../src/helm/generated-values/preserve.ts";
import { locateChart } from "../../src/helm/locate.ts";
import { createRenderer } from "../../src/helm/render.ts";
import { readChartSource } from "../../src/helm/source.ts";
import { ChildRegistry } from "../../src/provider/child-registry.ts";
import { formatPath } from "../../src/util/path.ts";
import { buildChartSpec, writeChart } from "./chart-files.ts";
import { useHelm } from "./chart-helm.ts";

/** Returns the template of the Secret `name`. Each value of `entries` is a template expression. */
export function buildSecretTemplate(name: string, entries: Record<string, string>): string {
  const lines = Object.entries(entries).map(
    ([key, expression]) => `  ${key}: {{ ${expression} | toString | quote }}\n`,
  );
  return `---\napiVersion: v1\nkind: Secret\nmetadata:\n  name: ${name}\nstringData:\n${lines.join("")}`;
}

/** Returns the template of the Deployment `web`, which mounts `secret`. Each of `annotations` is an expression. */
export const buildWorkloadTemplate = (annotations: Record<string, string>, secret = "a"): string => `---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  template:
    metadata:
      annotations:
${Object.entries(annotations)
  .map(([key, expression]) => `        ${key}: {{ ${expression} | quote }}\n`)
  .join("")}    spec:
      volumes:
        - secret:
            secretName: ${secret}
`;

export const getPodAnnotations = ({ objects }: Json): Json => objects.web.spec.template.metadata.annotations;

/** Returns `deploy`, which renders a template with Helm and writes the objects to `store`, a map by name. */
export async function createChartDeployer(t: TestContext, helm: 3 | 4 = 3) {
  const { directory, context, commands } = await useHelm(t, helm);
  const store = new Map<string, Json>();
  const session: Json = {
    children: new ChildRegistry(),
    isNamespaced: async () => true,
    getLiveObject: async ({ name }: Json) => structuredClone(store.get(name)),
  };
  const deploy = async (template: string, values: Json = {}, request: Json = {}) => {
    const path = writeChart(join(directory, "web"), buildChartSpec({ "templates/all.yaml": template }));
    const chart = await locateChart(await readChartSource({ chart: path }, t.signal), context);
    const options: Json = { releaseName: "web", namespace: "shop", capabilities: {}, includeCrds: false };
    const warnings: string[] = [];
    const call = { urn: "", signal: t.signal, report: { warn: (_code: string, text: string) => warnings.push(text) } };
    const render = createRenderer(options, context);
    const defaults = { lookup: false, namespace: "shop", preview: false, registersChildren: false };
    const result = await preserveGeneratedValues({ ...defaults, chart, values, render, session, call, ...request });
    const objects: Json = {};
    const secrets: Json = {};
    for (const { object, secrets: paths } of result.objects as Json) {
      objects[object.metadata.name] = object;
      secrets[object.metadata.name] = paths.map(formatPath);
      store.set(object.metadata.name, structuredClone(object));
    }
    return { objects, secrets, warnings: warnings.join("\n"), result };
  };
  return { deploy, store, session, commands };
}
