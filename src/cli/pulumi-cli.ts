// The Pulumi CLI's options and home directory.
import { existsSync } from "node:fs";
import { cp, link, mkdir, readdir, symlink } from "node:fs/promises";
import { homedir, userInfo } from "node:os";
import { join, resolve } from "node:path";
import { withTemporaryDirectory } from "../system/temporary-directory.ts";

export const PULUMI_INSTALL_HINT = "Install Pulumi 3.125 or later: https://www.pulumi.com/docs/install/";

/** Returns the last value in `args` of the option named `long` or `short`, else that of its environment variable. */
export function getOptionValue(args: readonly string[], long: string, short?: string): string | undefined {
  const withValue = new RegExp(`^(?:${long}=${short ? `|${short}=?` : ""})(.+)$`, "s");
  const values = args.map((arg, index) =>
    arg === long || arg === short ? (args[index + 1] ?? "") : withValue.exec(arg)?.[1],
  );
  return values.findLast((value) => value !== undefined) ?? (process.env[getOptionEnvVar(long)] || undefined);
}

export const getOptionEnvVar = (long: string): string =>
  `PULUMI_OPTION_${long.slice(2).replaceAll("-", "_").toUpperCase()}`;

/** Returns the working directory of an engine that is started with `args`. */
export const getWorkingDirectory = (args: string[]): string => resolve(getOptionValue(args, "--cwd", "-C") ?? ".");

/** Returns the stack that the options in `args` name, if any. */
export const getStackOption = (args: string[]): string | undefined => getOptionValue(args, "--stack", "-s");

/** Like the engine, prefers the user database to HOME. Some containers have no entry for the user. */
export function getPulumiHome(): string {
  try {
    return resolve(process.env.PULUMI_HOME || join(userInfo().homedir, ".pulumi"));
  } catch {
    return resolve(homedir(), ".pulumi");
  }
}

/**
 * Calls `use` with environment variables that give the engine a temporary home in `directory`, with the user's
 * credentials, selected stacks, settings and plugins. Every Pulumi command writes logs, timestamps and caches there.
 */
export function withTemporaryHome<T>(use: (env: Record<string, string>, directory: string) => Promise<T>): Promise<T> {
  return withTemporaryDirectory(async (directory) => {
    const [realHome, home] = [getPulumiHome(), join(directory, "home")];
    await mkdir(home);
    for (const name of ["workspaces", "config.json"].filter((name) => existsSync(join(realHome, name)))) {
      await cp(join(realHome, name), join(home, name), { recursive: true, dereference: true });
    }
    await linkPlugins(join(realHome, "plugins"), join(home, "plugins"));
    // Credentials are not copied, because a token that the engine refreshes would be lost with the copy.
    const hasCredentials = existsSync(join(realHome, "credentials.json"));
    const credentialsPath = process.env.PULUMI_CREDENTIALS_PATH || (hasCredentials ? realHome : home);
    const env = { PULUMI_HOME: home, PULUMI_CREDENTIALS_PATH: credentialsPath, PULUMI_SKIP_UPDATE_CHECK: "true" };
    return use(env, directory);
  });
}

/** Links the entries of each plugin in `sourceRoot`, because the engine ignores a plugin directory that is a link. */
async function linkPlugins(sourceRoot: string, targetRoot: string): Promise<void> {
  // On Windows, a symbolic link to a file requires privileges.
  const linkFile = process.platform === "win32" ? link : symlink;
  for (const plugin of existsSync(sourceRoot) ? await readdir(sourceRoot, { withFileTypes: true }) : []) {
    const [source, target] = [join(sourceRoot, plugin.name), join(targetRoot, plugin.name)];
    if (!plugin.isDirectory() || existsSync(`${source}.partial`)) continue;
    await mkdir(target, { recursive: true });
    for (const entry of await readdir(source, { withFileTypes: true })) {
      const [from, to] = [join(source, entry.name), join(target, entry.name)];
      await (entry.isDirectory() ? symlink(from, to, "junction") : linkFile(from, to));
    }
  }
}
