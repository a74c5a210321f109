import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import { dump } from "js-yaml";
import { measureLifecycle } from "../lifecycle.ts";
import { prerenderForBaseline } from "../prerender.ts";
import type { Workload } from "../workload.ts";
import { generateLargeChart, SMALL_CHART_PATH } from "./charts.ts";

/** One manifest file, like an operator's install bundle. The edit changes a label of an appended ServiceAccount. */
export const measureBundle: Workload = (settings) => {
  const [userBundle, chart] = [settings.bundle, generateLargeChart(settings)];
  return measureLifecycle(
    `${userBundle ? basename(userBundle) : "A manifest bundle"} as ConfigFile v2`,
    settings,
    async (stack, isEdited) => {
      const bundleText = userBundle
        ? readFileSync(userBundle, "utf8")
        : await stack.runHelm("template", "bench", chart, "--include-crds");
      const metadata = { name: "bench", labels: { edited: String(isEdited) } };
      const text = `${bundleText}\n---\n${dump({ apiVersion: "v1", kind: "ServiceAccount", metadata })}`;
      const file = join(stack.directory, isEdited ? "edited.yaml" : "first.yaml");
      writeFileSync(file, text);
      return {
        env: await prerenderForBaseline(stack, async () => text),
        // No operator runs in the sandbox, so a real bundle's Services may never have endpoints.
        program: () => void new k8s.yaml.v2.ConfigFile("bench", { file, skipAwait: userBundle !== undefined }),
      };
    },
  );
};

/**
 * An overlay that adds a name prefix, labels, an image tag and a generated ConfigMap.
 * The edit changes a replica count.
 */
export const measureOverlay: Workload = (settings) => {
  const componentCount = settings.scaleCount(15);
  return measureLifecycle(
    `A Kustomize overlay of ${componentCount * 4 + 1} objects`,
    settings,
    async (stack, isEdited) => {
      const [base, directory] = [join(stack.directory, "base"), join(stack.directory, isEdited ? "edited" : "first")];
      for (const path of [base, directory]) mkdirSync(path, { recursive: true });
      const objects = await stack.runHelm("template", "bench", SMALL_CHART_PATH, `--set=components=${componentCount}`);
      writeFileSync(join(base, "objects.yaml"), objects);
      writeFileSync(join(base, "kustomization.yaml"), dump({ resources: ["objects.yaml"] }));
      const kustomization = {
        resources: ["../base"],
        namePrefix: "prod-",
        labels: [{ pairs: { stage: "prod" }, includeSelectors: true }],
        images: [{ name: "app", newTag: "2" }],
        configMapGenerator: [{ name: "flags", literals: ["CHECKOUT=on"] }],
        replicas: [{ name: "bench-0", count: isEdited ? 2 : 1 }],
      };
      writeFileSync(join(directory, "kustomization.yaml"), dump(kustomization));
      return {
        env: await prerenderForBaseline(stack, () => stack.runProgram("kustomize", "build", directory)),
        program: () => void new k8s.kustomize.v2.Directory("bench", { directory }),
      };
    },
  );
};
