// The files of the running Evenkeel, which is either the npm package or the single executable of a release archive.
import { readFileSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { getRawAsset, isSea } from "node:sea";

/** This file is two directories below the root, in src/ and in dist/cli/. scripts/build.ts emulates that elsewhere. */
export const PACKAGE_ROOT: string = resolve(import.meta.dirname, "../..");
/** The directory of the bundles. In a release archive it holds only the code cache. */
export const DIST_DIRECTORY: string = join(PACKAGE_ROOT, "dist");

/** Whether this process is the single executable, which needs no Node and comes with Helm and Kustomize. */
export const IS_STANDALONE: boolean = isSea();

/** The directory of a release archive that contains the bundled programs. */
export const BUNDLED_PROGRAMS_DIRECTORY = "libexec";

/** The name of the file with the licenses of bundled code, in dist/ and in a release archive. */
export const NOTICES_FILE = "THIRD-PARTY-NOTICES.txt";

/** The environment variable that overrides each bundled program. */
export const PROGRAM_ENV_VARS = { helm: "EVENKEEL_HELM", kustomize: "EVENKEEL_KUSTOMIZE" } as const;

/** The name of a program that a release archive contains. */
export type BundledProgram = keyof typeof PROGRAM_ENV_VARS;

/** Returns `name` with this platform's extension for executables. */
export const toExecutableName = (name: string): string => (process.platform === "win32" ? `${name}.exe` : name);

/** Returns the content of `name`, a path relative to dist/. The single executable embeds that directory. */
export function readBundledFile(name: string): Buffer {
  return IS_STANDALONE ? Buffer.from(getRawAsset(name)) : readFileSync(join(DIST_DIRECTORY, name));
}

/**
 * Returns the program that the environment variable for `name` selects, else the bundled one. Returns `undefined` in
 * the npm package, which searches PATH.
 */
export function getConfiguredProgram(name: BundledProgram): string | undefined {
  const override = process.env[PROGRAM_ENV_VARS[name]];
  if (override) return basename(override) === override ? override : resolve(override);
  return IS_STANDALONE ? join(PACKAGE_ROOT, BUNDLED_PROGRAMS_DIRECTORY, toExecutableName(name)) : undefined;
}

/** Returns the hint of the error for a result of `getConfiguredProgram(name)` that does not exist. */
export function getMissingProgramHint(name: BundledProgram): string {
  const envVar = PROGRAM_ENV_VARS[name];
  if (process.env[envVar]) return `Correct or unset ${envVar}.`;
  return `Extract the whole release archive again, or set ${envVar} to the path of ${name}.`;
}
