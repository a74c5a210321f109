// The programs of a Kubernetes control plane: from conda-forge where it has the version, else built from source.

import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { createTemporaryDirectory, runProcess } from "./processes.ts";
import type { Tool } from "./toolchain.ts";
import { COMPILER_FLAGS, defineCondaTool, GO_ENVIRONMENT, withVersionCheck } from "./tools.ts";

const KUBERNETES_MODULE = "k8s.io/kubernetes";
/** The patch release of each version that is built from source. */
const SOURCE_RELEASES: Record<string, string> = { "1.35": "1.35.4", "1.36": "1.36.3", "1.37": "1.37.2" };
/** etcd is built in the version that Kubernetes requires. */
const MAIN_PACKAGES = {
  etcd: "go.etcd.io/etcd/server/v3",
  "kube-apiserver": `${KUBERNETES_MODULE}/cmd/kube-apiserver`,
  "kube-controller-manager": `${KUBERNETES_MODULE}/cmd/kube-controller-manager`,
};

/** Returns the tool for one `program` of the control plane of a minor `version`, such as `1.37`. */
export function defineControlPlaneTool(program: keyof typeof MAIN_PACKAGES, version: string): Tool {
  const release = SOURCE_RELEASES[version];
  return release ? defineSourceBuild(program, release) : defineCondaBuild(program, version);
}

function defineCondaBuild(program: string, version: string): Tool {
  if (program === "etcd")
    return withVersionCheck(defineCondaTool(program, "etcd=3.4"), ["--version"], /Version: 3\.[4-9]/);
  const pattern = new RegExp(`v${RegExp.escape(version)}\\b`);
  return withVersionCheck(defineCondaTool(program, `kubernetes-server=${version}`), ["--version"], pattern);
}

/** The three programs share one installation. */
function defineSourceBuild(program: string, release: string): Tool {
  return {
    program,
    release: `kubernetes-source-${release}`,
    installers: ["go"],
    async install(go, directory) {
      const cwd = await createBuildModule(go, release);
      const [major, minor] = release.split(".");
      const versionFlags = Object.entries({ gitVersion: `v${release}`, gitMajor: major, gitMinor: minor }).map(
        ([name, value]) => `-X k8s.io/component-base/version.${name}=${value}`,
      );
      const flags = ["-mod=mod", ...COMPILER_FLAGS.quick, "-ldflags", ["-s -w", ...versionFlags].join(" ")];
      for (const [name, mainPackage] of Object.entries(MAIN_PACKAGES)) {
        const args = ["build", ...flags, "-o", join(directory, "bin", name), mainPackage];
        await runProcess(go, args, { cwd, env: GO_ENVIRONMENT });
      }
    },
  };
}

/** Kubernetes requires its staging modules by path, so the module in the returned directory pins their releases. */
async function createBuildModule(go: string, release: string): Promise<string> {
  const cwd = createTemporaryDirectory("evenkeel-kubernetes-");
  const download = await runProcess(go, ["mod", "download", "-json", `${KUBERNETES_MODULE}@v${release}`], { cwd });
  const definition = await readFile(JSON.parse(download).GoMod, "utf8");
  const replacements = [...definition.matchAll(/(\S+) => \.\/staging\//g)].map(
    ([, module]) => `replace ${module} => ${module} ${release.replace(/^1/, "v0")}`,
  );
  const lines = ["module evenkeel/kubernetes", "go 1.27", `require ${KUBERNETES_MODULE} v${release}`, ...replacements];
  await writeFile(join(cwd, "go.mod"), lines.join("\n"));
  return cwd;
}
