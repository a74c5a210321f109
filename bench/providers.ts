import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { build } from "esbuild";
import { buildEvenkeel } from "../sandbox/entry-point.ts";
import { createTemporaryDirectory } from "../sandbox/processes.ts";
import { EVENKEEL_PROVIDER_PATH } from "../sandbox/pulumi/project.ts";
import { resolveTool } from "../sandbox/toolchain.ts";
import { optimizedTools } from "../sandbox/tools.ts";

/** `floor` is the name of the baseline provider, in baseline/, on the command line and in results. */
export const PROVIDER_NAMES = ["evenkeel", "go", "floor"] as const;
export type ProviderName = (typeof PROVIDER_NAMES)[number];

export const PROVIDER_TITLES: Record<ProviderName, string> = {
  evenkeel: "Evenkeel",
  go: "Go provider",
  floor: "Floor",
};

export interface ProviderUnderTest {
  name: ProviderName;
  executable: string;
}

/** Builds or installs the provider `name`, and returns the path of its executable. */
export async function prepareProvider(name: ProviderName, isProfiled: boolean): Promise<string> {
  if (name === "go") return resolveTool(optimizedTools.goProvider);
  if (name === "floor") return buildBaseline();
  await buildEvenkeel(isProfiled ? { EVENKEEL_KEEP_NAMES: "true" } : {});
  return EVENKEEL_PROVIDER_PATH;
}

/**
 * Bundles baseline/`entry` as an executable and returns its path.
 * It is bundled like Evenkeel, for equal startup cost.
 */
export async function buildBaseline(entry = "main.ts", name = "pulumi-resource-kubernetes"): Promise<string> {
  const directory = createTemporaryDirectory("evenkeel-baseline-");
  await build({
    entryPoints: [join(import.meta.dirname, "baseline", entry)],
    outfile: join(directory, "main.cjs"),
    bundle: true,
    minify: true,
    platform: "node",
  });
  const executable = join(directory, name);
  await writeFile(executable, '#!/usr/bin/env node\nrequire("./main.cjs");\n', { mode: 0o755 });
  return executable;
}
