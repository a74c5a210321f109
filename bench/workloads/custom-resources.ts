import * as k8s from "@pulumi/kubernetes";
import { waitForGarbageCollector } from "../environment.ts";
import { buildLargeCrd, CRD_GROUP } from "../large-crd.ts";
import { measureLifecycle, type PrepareProgram } from "../lifecycle.ts";
import type { BenchmarkStack } from "../stack.ts";
import { mapRange, type Workload } from "../workload.ts";

const WIDGET_TYPE = { apiVersion: `${CRD_GROUP}/v1`, kind: "Widget" };

async function prepareDestroy({ provider, kube }: BenchmarkStack): Promise<void> {
  if (provider !== "floor") await waitForGarbageCollector(kube, WIDGET_TYPE);
}

/** The CRD is in the same stack as its objects. The edit changes one field of one object. */
export const measureCustomResources: Workload = (settings) => {
  const [count, kilobytes] = [settings.scaleCount(300), settings.scaleCount(1000)];
  const crd = buildLargeCrd("Widget", kilobytes * 1000);
  const prepare: PrepareProgram = async (_, isEdited) => ({
    program() {
      const dependsOn = new k8s.apiextensions.v1.CustomResourceDefinition("widgets", crd);
      mapRange(count, (index) => {
        const spec = { section0: { field0: isEdited && index === 0 ? "edited" : "first", field1: `widget ${index}` } };
        return new k8s.apiextensions.CustomResource(`widget-${index}`, { ...WIDGET_TYPE, spec }, { dependsOn });
      });
    },
  });
  return measureLifecycle(`${count} custom resources, ${kilobytes} kB CRD`, settings, prepare, prepareDestroy);
};
