import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type GoPackage, readGoPackage } from "./go-source.ts";

/** The API packages of one Kubernetes release, by import path. */
export type KubernetesRelease = Map<string, GoPackage>;

const API_PACKAGE_PATTERNS: Record<string, RegExp> = {
  "k8s.io/api": /^\w+\/v\w+$/,
  "k8s.io/apimachinery": /^pkg\/apis\/meta\/v1$/,
  "k8s.io/apiextensions-apiserver": /^pkg\/apis\/apiextensions\/v\w+$/,
  "k8s.io/kube-aggregator": /^pkg\/apis\/apiregistration\/v\w+$/,
};

/** Downloads the Go modules of Kubernetes 1.`minor`, and parses their API packages. */
export function downloadRelease(minor: number): KubernetesRelease {
  const release: KubernetesRelease = new Map();
  for (const [module, packagePattern] of Object.entries(API_PACKAGE_PATTERNS)) {
    const args = ["mod", "download", "-json", `${module}@v0.${minor}.0`];
    const { Dir }: { Dir: string } = JSON.parse(execFileSync("go", args, { cwd: tmpdir(), encoding: "utf8" }));
    for (const entry of readdirSync(Dir, { recursive: true, encoding: "utf8" }).sort()) {
      const directory = entry.replaceAll("\\", "/");
      const importPath = `${module}/${directory}`;
      if (packagePattern.test(directory)) release.set(importPath, readGoPackage(join(Dir, directory), importPath));
    }
  }
  return release;
}

/** Returns a package's module name in Pulumi type tokens, such as `apps/v1`, `core/v1` or `meta/v1`. */
export function getModuleName(importPath: string, { group }: GoPackage): string {
  const [directory, version] = importPath.split("/").slice(-2);
  return `${directory === "core" || directory === "meta" ? directory : group}/${version}`;
}
