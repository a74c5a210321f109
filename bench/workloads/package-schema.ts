import { symlinkSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { dump } from "js-yaml";
import { createTemporaryDirectory, waitForExit } from "../../sandbox/processes.ts";
import { createIsolatedEnvironment, installPlugin, PACKAGE_SPEC } from "../../sandbox/pulumi/environment.ts";
import { Project } from "../../sandbox/pulumi/project.ts";
import { resolveTool } from "../../sandbox/toolchain.ts";
import { optimizedTools } from "../../sandbox/tools.ts";
import { SDK_VERSION } from "../../src/plugin/configuration.ts";
import { buildBasePackage } from "../../src/plugin/package-schema/base-package.ts";
import { buildExtensionPackage } from "../../src/plugin/package-schema/extension-package.ts";
import { readExtension } from "../../src/plugin/package-schema/read-extension.ts";
import { buildLargeCrd } from "../large-crd.ts";
import { measureLifecycle } from "../lifecycle.ts";
import { PROVIDER_TITLES } from "../providers.ts";
import { createTable, formatNumber, getMedian } from "../report.ts";
import { startUsageSampling } from "../usage.ts";
import { mapRange, measureInterleaved, type Workload } from "../workload.ts";

const CRD_BYTES = 500_000;
const GO_PROVIDER_NOTE =
  "The pinned Go provider predates `--extension`, and the engine rejects its older package format.";

/**
 * Writes Evenkeel's schemas for the baseline provider's GetSchema, and returns the environment variable that locates
 * them.
 */
async function writeBaselineSchemas(extension = {}): Promise<NodeJS.ProcessEnv> {
  const directory = createTemporaryDirectory("evenkeel-bench-");
  writeFileSync(join(directory, "base.json"), JSON.stringify(await buildBasePackage(SDK_VERSION)));
  writeFileSync(join(directory, "extension.json"), JSON.stringify(extension));
  return { BASELINE_SCHEMAS: directory };
}

const labels = { app: "web" };
const defineResource = (kind: string, properties: object) => ({ type: `kubernetes:${kind}`, properties });
const toInterpolation = (name: string): string => `\${${name}}`;
const container = {
  name: "app",
  image: toInterpolation("image"),
  envFrom: [{ configMapRef: { name: toInterpolation("settings.metadata.name") } }],
};

const YAML_PROGRAM = {
  runtime: "yaml",
  config: { image: { type: "string", default: "app:1" } },
  resources: {
    settings: defineResource("core/v1:ConfigMap", { metadata: { name: "settings" }, data: { LOG_LEVEL: "info" } }),
    web: defineResource("apps/v1:Deployment", {
      spec: {
        selector: { matchLabels: labels },
        template: { metadata: { labels }, spec: { containers: [container] } },
      },
    }),
    service: defineResource("core/v1:Service", { spec: { selector: labels, ports: [{ port: 80 }] } }),
  },
};

/** One application in Pulumi YAML, whose language host requests the package's schema on every run. */
export const measureYamlProgram: Workload = async (settings) => {
  const [host, env] = await Promise.all([resolveTool(optimizedTools.yamlHost), writeBaselineSchemas()]);
  return measureLifecycle("One application in Pulumi YAML", settings, async ({ directory, project }, isEdited) => {
    if (isEdited) return { env, args: ["--config=image=app:2"] };
    Object.assign(project.manifest, YAML_PROGRAM);
    symlinkSync(host, join(directory, "bin", basename(host)));
    return { env };
  });
};

/**
 * Runs `pulumi package add` in a YAML project, where the engine validates and records the package but generates no
 * code.
 */
export const measurePackageAdd: Workload = async (settings) => {
  const [engine, host] = await Promise.all([resolveTool(optimizedTools.engine), resolveTool(optimizedTools.yamlHost)]);
  const crds = mapRange(settings.scaleCount(10), (index) => dump(buildLargeCrd(`Widget${index}`, CRD_BYTES)));
  const file = join(createTemporaryDirectory("evenkeel-bench-"), "widgets.yaml");
  writeFileSync(file, crds.join("---\n"));
  const extension = await readExtension([`crd-manifest=${file}`], new AbortController().signal);
  const schemas = await writeBaselineSchemas(buildExtensionPackage(extension, SDK_VERSION));

  const providers = settings.providers.filter(({ name }) => name !== "go");
  const results = await measureInterleaved({ ...settings, providers }, async ({ name, executable }) => {
    const directory = createTemporaryDirectory("evenkeel-bench-");
    const env = {
      ...createIsolatedEnvironment(directory, "", [host]),
      ...installPlugin(directory, executable),
      ...schemas,
    };
    const project = new Project({
      directory: join(directory, "project"),
      engine,
      env,
      manifest: { runtime: "yaml" },
    });
    const args = ["package", "add", PACKAGE_SPEC, "--extension", `crd-manifest=${file}`];
    const child = await project.spawn({ provider: executable, args });
    const startTime = performance.now();
    const stopSampling = startUsageSampling(child.pid ?? 0);
    const { exitCode, output } = await waitForExit(child);
    const measurement = { seconds: (performance.now() - startTime) / 1000, ...stopSampling() };
    if (exitCode !== 0) throw new Error(`pulumi package add failed with ${name}:\n${output.slice(-4000)}`);
    return measurement;
  });

  const rows = providers.map(({ name }) => [
    PROVIDER_TITLES[name],
    formatNumber(getMedian(results[name]?.map(({ seconds }) => seconds)), 2),
    formatNumber(getMedian(results[name]?.map(({ memoryMiB }) => memoryMiB))),
  ]);
  const title = `pulumi package add, on ${formatNumber((crds.length * CRD_BYTES) / 1e6, 1)} MB of CRDs`;
  return createTable(title, ["Provider", "Time (s)", "Memory (MiB)"], rows, [GO_PROVIDER_NOTE]);
};
