import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, delimiter, join } from "node:path";

/**
 * Creates a home directory, a temporary directory and a `kubeconfig` file in `directory`, and returns the environment
 * variables that select them. Only PATH is inherited, and `executables` take precedence on it.
 */
export function createIsolatedEnvironment(directory: string, kubeconfig: string, executables: string[]) {
  const home = join(directory, "home");
  const tmp = join(directory, "tmp");
  const bin = join(directory, "bin");
  for (const path of [home, tmp, bin]) mkdirSync(path, { recursive: true });
  for (const executable of [process.execPath, ...executables]) symlinkSync(executable, join(bin, basename(executable)));
  writeFileSync(join(directory, "kubeconfig"), kubeconfig, { mode: 0o600 });
  return {
    PATH: [bin, process.env.PATH].join(delimiter),
    HOME: home,
    USER: "sandbox",
    TMPDIR: tmp,
    KUBECONFIG: join(directory, "kubeconfig"),
    HELM_CACHE_HOME: join(home, ".cache/helm"),
    HELM_CONFIG_HOME: join(home, ".config/helm"),
    HELM_DATA_HOME: join(home, ".local/share/helm"),
  };
}

/** The argument with which `pulumi` commands select the provider that `installPlugin` installs. */
export const PACKAGE_SPEC = "kubernetes@4.34.2";

/**
 * Creates a Pulumi home in `directory` with `executable` in its plugin cache, and returns the environment variables
 * that select it. `pulumi package` and `pulumi do` search only the cache, and download a plugin that is missing.
 */
export function installPlugin(directory: string, executable: string): NodeJS.ProcessEnv {
  const PULUMI_HOME = join(directory, "pulumi-home");
  const pluginDirectory = join(PULUMI_HOME, "plugins", `resource-${PACKAGE_SPEC.replace("@", "-v")}`);
  mkdirSync(pluginDirectory, { recursive: true });
  symlinkSync(executable, join(pluginDirectory, basename(executable)));
  // If the engine still attempts a download, the unreachable proxy makes it fail locally.
  return { PULUMI_HOME, HTTPS_PROXY: "http://127.0.0.1:1", NO_PROXY: "127.0.0.1,localhost" };
}
