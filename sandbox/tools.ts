import { createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { cp, readFile, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { helm3, helm4, kustomize } from "./bundled-programs.ts";
import { createTemporaryDirectory, runProcess } from "./processes.ts";
import type { Tool } from "./toolchain.ts";

export { helm3, helm4, kustomize };

/** Defines a tool that is installed from conda-forge. `spec` is a package and a version, such as `etcd=3.4`. */
export function defineCondaTool(program: string, spec: string, flags: string[] = []): Tool {
  return {
    program,
    release: spec.replace("=", "-"),
    installers: ["micromamba", "mamba", "conda"],
    async install(conda, directory) {
      const channelFlags = ["--override-channels", "-c", "conda-forge"];
      await runProcess(conda, ["create", "-y", "-q", "-p", directory, ...channelFlags, ...flags, spec]);
    },
  };
}

const getGoModulePath = (name: string): string => fileURLToPath(new URL(`go/${name}`, import.meta.url));

/**
 * Compiler flags by build mode, whose name is part of the cache path.
 * Without inlining, and with a higher GOGC for the compiler, a build takes a third less time.
 */
export const COMPILER_FLAGS = { quick: ["-gcflags=all=-l -dwarf=false"], optimised: [] };
/** The environment of a Go build. Less frequent garbage collection shortens it. */
export const GO_ENVIRONMENT = { ...process.env, GOGC: "400" };
type BuildMode = keyof typeof COMPILER_FLAGS;

/** Defines a tool that is built from the Go module at `module`, a path relative to sandbox/go/. */
function defineGoTool(mode: BuildMode, program: string, module: string, mainPackage = ".", linkerFlags = ""): Tool {
  const cwd = getGoModulePath(module);
  const digest = createHash("sha256").update(linkerFlags);
  for (const file of readdirSync(cwd).sort()) digest.update(readFileSync(join(cwd, file)));
  return {
    program,
    release: `${basename(module)}-${digest.digest("hex").slice(0, 8)}-${mode}`,
    installers: ["go"],
    async install(go, directory) {
      const flags = [...COMPILER_FLAGS[mode], "-ldflags", `-s -w ${linkerFlags}`.trim()];
      await runProcess(go, ["build", ...flags, "-o", join(directory, "bin", program), mainPackage], {
        cwd,
        env: GO_ENVIRONMENT,
      });
    },
  };
}

/** Returns `tool`, for which an executable on PATH is used if its output for `args` matches `pattern`. */
export const withVersionCheck = (tool: Tool, args: string[], pattern: RegExp): Tool => ({
  ...tool,
  versionCheck: { args, pattern },
});

export const DEFAULT_KUBERNETES_VERSION = process.env.EVENKEEL_KUBERNETES_VERSION ?? "1.34";
export const MIN_KUBERNETES_VERSION = "1.25";

export const openssl = withVersionCheck(defineCondaTool("openssl", "openssl=3"), ["version"], /SSL/);
/** A Helm 3 that installs in seconds and without Go. */
export const demoHelm = withVersionCheck(
  defineCondaTool("helm", "kubernetes-helm=3"),
  ["version", "--short"],
  /^v3\.(1[7-9]|[2-9]\d)/,
);
/** Root must run PostgreSQL as another user, who cannot read root's home directory. */
export const postgres: Tool = {
  ...defineCondaTool("postgres", "postgresql=18"),
  ...(process.getuid?.() === 0 && { cacheDirectory: "/var/cache/evenkeel-tools" }),
};
/** Never resolved from PATH, because some vendors' builds connect to a server even to print the client version. */
export const kubectl = defineCondaTool("kubectl", "kubernetes-client=1.34");
export const actionlint = defineCondaTool("actionlint", "actionlint=1.7");

const defineEngine = (mode: BuildMode): Tool =>
  withVersionCheck(
    defineGoTool(
      mode,
      "pulumi",
      "engine",
      "github.com/pulumi/pulumi/pkg/v3/cmd/pulumi",
      "-X github.com/pulumi/pulumi/sdk/v3/go/common/version.Version=v3.281.0",
    ),
    ["version"],
    /^v3\.(28[1-9]|29\d|[3-9]\d\d)\./,
  );

/** The current engine, which takes minutes to build. */
const engine = defineEngine("quick");

/** The oldest supported engine, which installs in seconds. */
export const oldestEngine = defineCondaTool("pulumi", "pulumi-core=3.125");

export const engineUnderTest = process.env.EVENKEEL_ENGINE === "oldest" ? oldestEngine : engine;

function defineGoProvider(mode: BuildMode): Tool {
  const tool = defineGoTool(mode, "pulumi-resource-kubernetes", "go-provider");
  return {
    ...tool,
    async install(go, directory) {
      await tool.install(go, directory);
      const module = "github.com/pulumi/pulumi-kubernetes/provider/v4";
      const source = await runProcess(go, ["list", "-m", "-f", "{{.Dir}}", module], {
        cwd: getGoModulePath("go-provider"),
      });
      const schema = await readFile(join(source.trim(), "cmd/pulumi-resource-kubernetes/schema.json"));
      await writeFile(join(directory, "bin/schema.json"), schema);
    },
  };
}

/** Pulumi's Kubernetes provider, written in Go, which tests compare Evenkeel with. */
export const goProvider = defineGoProvider("quick");

const defineYamlHost = (mode: BuildMode): Tool =>
  defineGoTool(mode, "pulumi-language-yaml", "languages", "github.com/pulumi/pulumi-yaml/cmd/pulumi-language-yaml");

export const yamlHost = defineYamlHost("quick");

/** The builds that the benchmark uses, with the same compiler optimizations as the official releases. */
export const optimizedTools = {
  engine: defineEngine("optimised"),
  goProvider: defineGoProvider("optimised"),
  yamlHost: defineYamlHost("optimised"),
};

/** Generates a package's Node or Python SDK. See sandbox/go/languages/main.go for its arguments. */
export const sdkGenerator = {
  ...defineGoTool("quick", "generate-sdk", "languages"),
  release: `${yamlHost.release}-generator`,
};

const GO_EXAMPLE_PATH = "../../examples/go";

/**
 * examples/go, which shares all its dependencies but the Kubernetes SDK with the engine. It is built with a copy of
 * that SDK without Chart, which shares a package with Release and imports every kind, adding ten minutes to the build.
 */
export const goExample: Tool = {
  ...defineGoTool("quick", "tour", GO_EXAMPLE_PATH),
  async install(go, directory) {
    const module = "github.com/pulumi/pulumi-kubernetes/sdk/v4";
    const buildDirectory = createTemporaryDirectory("evenkeel-go-");
    const [cwd, sdk] = [join(buildDirectory, "example"), join(buildDirectory, "sdk")];
    await cp(getGoModulePath(GO_EXAMPLE_PATH), cwd, { recursive: true });
    const { Dir } = JSON.parse(await runProcess(go, ["mod", "download", "-json", module], { cwd }));
    await cp(Dir, sdk, { recursive: true, filter: (path) => !/helm\/v3\/chart\w*\.go$/.test(path) });
    // Directories in Go's module cache are read-only.
    await runProcess("chmod", ["-R", "u+w", sdk]);
    await runProcess(go, ["mod", "edit", `-replace=${module}=${sdk}`], { cwd });
    const noOptimizationFlag = `-gcflags=${module}/...=-N -l -dwarf=false`;
    const flags = [...COMPILER_FLAGS.quick, noOptimizationFlag, "-ldflags=-s -w"];
    await runProcess(go, ["build", ...flags, "-o", join(directory, "bin/tour")], { cwd, env: GO_ENVIRONMENT });
  },
};

export const pythonHost = defineCondaTool("pulumi-language-python", "pulumi-sdk-python=3.125", ["--no-deps"]);

export const OLD_PYTHON_SDK_VERSIONS = ["4.2.0", "4.11.0"];

/**
 * A virtual environment with Pulumi's SDKs.
 * Each older Kubernetes SDK is in a sibling of bin/, named by its version.
 */
export const python: Tool = {
  program: "python3",
  release: "python-3.15-sdks-4.34.2-policy-1.21",
  installers: ["python3"],
  async install(python, directory) {
    await runProcess(python, ["-m", "venv", directory]);
    const pipInstall = (...args: string[]) =>
      runProcess(join(directory, "bin/python3"), ["-m", "pip", "install", "--quiet", ...args]);
    // The old SDKs find their own version through setuptools.
    await pipInstall("pulumi==3.272.0", "pulumi-kubernetes==4.34.2", "setuptools<80", "parver");
    // pulumi-policy requires an older protobuf than the SDK does, but works with the newer one.
    await pipInstall("--no-deps", "pulumi-policy==1.21.0");
    for (const version of OLD_PYTHON_SDK_VERSIONS) {
      await pipInstall("--no-deps", "--target", join(directory, version), `pulumi-kubernetes==${version}`);
    }
  },
};

/** The tools that a full test run installs up front, in addition to the engine and the control plane. */
export const fullSuiteTools: Tool[] = [
  goProvider,
  helm3,
  demoHelm,
  helm4,
  kustomize,
  kubectl,
  actionlint,
  postgres,
  yamlHost,
  sdkGenerator,
  goExample,
  pythonHost,
  python,
];
