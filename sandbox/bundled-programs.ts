// The pinned builds of Helm and Kustomize that the tests run. A release archive contains all but Helm 4. This file also
// runs on Windows, so it does not use processes.ts.

import { execFile } from "node:child_process";
import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { promisify } from "node:util";
import { joinNotices, listLicenseFiles } from "../scripts/license-notices.ts";
import { getAncestorDirectories } from "../src/cli/project.ts";
import { NOTICES_FILE, toExecutableName } from "../src/system/installation.ts";
import type { Tool } from "./toolchain.ts";

type RunGo = (...args: string[]) => Promise<string>;

const BUILD_FLAGS = ["-trimpath"];
const PACKAGE_TEMPLATE = "{{if .Module}}{{.Module.Path}} {{.Module.Version}}\t{{.Module.Dir}}\t{{.Dir}}{{end}}";

const getModuleDirectory = (name: string): string => join(import.meta.dirname, "go", name);
const readModuleFile = (name: string, file: string): string =>
  readFileSync(join(getModuleDirectory(name), file), "utf8");

/** Returns the version of `modulePath` that sandbox/go/`name`/go.mod requires, such as `v3.22.2`. */
function getRequiredVersion(name: string, modulePath: string): string {
  const version = new RegExp(`\\s${RegExp.escape(modulePath)} (v\\S+)`).exec(readModuleFile(name, "go.mod"))?.[1];
  if (!version) throw new Error(`sandbox/go/${name}/go.mod does not require ${modulePath}.`);
  return version;
}

/** Returns the notices of Go's standard library and of each module that is linked into `mainPackage`. */
async function readGoNotices(runGo: RunGo, mainPackage: string): Promise<string[]> {
  const [goVersion, goRoot = ""] = (await runGo("env", "GOVERSION", "GOROOT")).split("\n");
  const directoriesByModule = new Map([[`The Go standard library ${goVersion}`, new Set([goRoot])]]);
  for (const line of (await runGo("list", ...BUILD_FLAGS, "-deps", "-f", PACKAGE_TEMPLATE, mainPackage)).split("\n")) {
    const [module, moduleDirectory, packageDirectory] = line.split("\t");
    if (!module || !moduleDirectory || !packageDirectory) continue;
    const directories = directoriesByModule.getOrInsert(module, new Set());
    // A package that was forked from another project has its own license file.
    for (const directory of getAncestorDirectories(packageDirectory).toReversed()) {
      if (directory.startsWith(moduleDirectory)) directories.add(directory);
    }
  }
  return Array.fromAsync(directoriesByModule, async ([module, directories]) => {
    const files = (await Promise.all([...directories].map(listLicenseFiles))).flat();
    if (files.length === 0) throw new Error(`${module} is linked into ${mainPackage}, but has no license file.`);
    return [module, ...new Set(files.map((file) => readFileSync(file, "utf8")))].join("\n\n");
  });
}

/**
 * Defines a tool that is built from sandbox/go/`name`, with the string `variables` set by the linker. The
 * executable has Go's default name. Its directory also contains its license notices. It is never resolved from PATH.
 */
function defineBundledProgram(name: string, mainPackage: string, variables: Record<string, string>): Tool {
  const program = toExecutableName(basename(mainPackage.replace(/\/v\d+$/, "")));
  const linkerFlags = Object.entries(variables).map(([variable, value]) => `-X ${variable}=${value}`);
  const flags = [...BUILD_FLAGS, "-ldflags", ["-s", "-w", ...linkerFlags].join(" ")];
  const digest = hash("sha256", [...flags, readModuleFile(name, "go.mod"), readModuleFile(name, "go.sum")].join("\0"));
  return {
    program,
    release: `${name}-${digest.slice(0, 8)}-bundled`,
    installers: ["go"],
    async install(go, directory) {
      const options = { cwd: getModuleDirectory(name), env: { ...process.env, CGO_ENABLED: "0" } };
      const runGo: RunGo = async (...args) => (await promisify(execFile)(go, args, options)).stdout;
      await runGo("build", ...flags, "-o", join(directory, "bin", program), mainPackage);
      const notices = await readGoNotices(runGo, mainPackage);
      await writeFile(join(directory, NOTICES_FILE), joinNotices([`${name} includes these Go modules.`, ...notices]));
    },
  };
}

/** Returns the license notices of the bundled program at `executable`. */
export function readProgramNotices(executable: string): Promise<string> {
  return readFile(join(executable, "../..", NOTICES_FILE), "utf8");
}

/** client-go v0.N belongs to Kubernetes 1.N. */
const kubernetesMinorVersion = getRequiredVersion("helm", "k8s.io/client-go").split(".")[1] ?? "";

/** Sets the variables that Helm's Makefile sets. By default, templates and `helm lint` would see Kubernetes 1.20. */
export const helm3: Tool = defineBundledProgram("helm", "helm.sh/helm/v3/cmd/helm", {
  "helm.sh/helm/v3/internal/version.version": getRequiredVersion("helm", "helm.sh/helm/v3"),
  "helm.sh/helm/v3/pkg/chartutil.k8sVersionMinor": kubernetesMinorVersion,
  "helm.sh/helm/v3/pkg/lint/rules.k8sVersionMinor": kubernetesMinorVersion,
});

/** Helm 4 derives its default Kubernetes version from the client-go that it is linked with. */
export const helm4: Tool = defineBundledProgram("helm4", "helm.sh/helm/v4/cmd/helm", {
  "helm.sh/helm/v4/internal/version.version": getRequiredVersion("helm4", "helm.sh/helm/v4"),
});

const KUSTOMIZE_MODULE = "sigs.k8s.io/kustomize/kustomize/v5";

/** Sets the version that `kustomize version` prints. */
export const kustomize: Tool = defineBundledProgram("kustomize", KUSTOMIZE_MODULE, {
  "sigs.k8s.io/kustomize/api/provenance.version": getRequiredVersion("kustomize", KUSTOMIZE_MODULE),
});
