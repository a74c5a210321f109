// Which Kubernetes releases serve and deprecate each built-in API version. A release is its minor version: 32 for 1.32.
import { ProviderError } from "../util/provider-error.ts";
import { getBuiltInKind, listBuiltInKinds } from "./built-in.ts";
import { getApiGroup, type KindRef } from "./object.ts";

/** The oldest release that `--kubernetes-version` accepts. */
export const OLDEST_SUPPORTED_MINOR = 25;
/** The last release from which the built-in tables were generated. */
export const NEWEST_SUPPORTED_MINOR = 37;
/** From this release on, a new beta API is disabled by default. */
const FIRST_OPT_IN_BETA_MINOR = 24;

/** Why a kind's API version needs attention in one release. Its keys are part of the JSON output of the command. */
export interface LifecycleIssue {
  /** `unavailable` means that only later releases have the API version. */
  status: "deprecated" | "removed" | "unavailable";
  deprecatedIn?: string | undefined;
  removedIn?: string | undefined;
  /** The kind to use instead, in an API version that the release serves. */
  replacement?: KindRef | undefined;
  message: string;
}

/** Returns the minor version of a `release` such as `1.22`. */
export function getMinorVersion(release: string): number {
  return Number(release.split(".")[1]);
}

/** Returns whether `apiVersion` is neither alpha nor beta. */
export function isStable(apiVersion: string): boolean {
  return /(^|\/)v\d+$/.test(apiVersion);
}

/** Returns the minor version in `text`, such as `1.32` or `v1.32.4-eks-1`. Throws unless it is 1.25 or later. */
export function parseKubernetesVersion(text: string): number {
  const minor = Number(/^v?1\.(\d{1,2})(?:\.\d+(?:[-+][\w.+-]+)?)?$/.exec(text)?.[1]);
  if (minor >= OLDEST_SUPPORTED_MINOR) return minor;
  throw new ProviderError(`--kubernetes-version ${JSON.stringify(text)} is not a supported Kubernetes version.`, {
    code: "InvalidInput",
    hint: `Pass 1.${OLDEST_SUPPORTED_MINOR} or later, such as 1.${NEWEST_SUPPORTED_MINOR}.`,
  });
}

/** Returns a warning if the built-in tables are older than the release `minor`. */
export function describeUnknownRelease(minor: number): string | undefined {
  if (minor <= NEWEST_SUPPORTED_MINOR) return undefined;
  return `Kubernetes 1.${minor} is checked only for the removals that 1.${NEWEST_SUPPORTED_MINOR} had scheduled.`;
}

/** Returns how the release `minor` treats `kind`, or `undefined` if `kind` is current there or is not built in. */
export function findLifecycleIssue({ apiVersion, kind }: KindRef, minor: number): LifecycleIssue | undefined {
  const status = getStatus({ apiVersion, kind }, minor);
  if (status === "current") return undefined;
  const { introducedIn, deprecatedIn, removedIn } = getBuiltInKind({ apiVersion, kind }) ?? {};
  const scheduledRemoval = removedIn ? `, and is removed in ${removedIn}` : "";
  const description = {
    deprecated: `is deprecated since Kubernetes ${deprecatedIn}${scheduledRemoval}`,
    removed: `was removed in Kubernetes ${removedIn}`,
    unavailable: `needs Kubernetes ${introducedIn} or later`,
  }[status];
  const replacement = findReplacement({ apiVersion, kind }, minor);
  const replacementName = replacement?.kind === kind ? "" : `${replacement?.kind} in `;
  const hint = replacement ? `Use ${replacementName}${replacement.apiVersion}.` : "It has no replacement.";
  const summary = `${kind} in ${apiVersion} ${description}.`;
  const message = status === "unavailable" && !replacement ? summary : `${summary} ${hint}`;
  return { status, deprecatedIn, removedIn, replacement, message };
}

/** Returns whether the release `minor` can serve `kind`. A kind that is not built in counts as served. */
export function isServed(kind: KindRef, minor: number): boolean {
  return ["current", "deprecated"].includes(getStatus(kind, minor));
}

/** Returns the built-in kinds that the release `minor` serves without a feature gate. */
export function listDefaultKinds(minor: number): KindRef[] {
  return listBuiltInKinds().filter((kind) => {
    const isOptIn = kind.apiVersion.includes("alpha") || getIntroducedMinor(kind) >= FIRST_OPT_IN_BETA_MINOR;
    return isServed(kind, minor) && (isStable(kind.apiVersion) || !isOptIn);
  });
}

function getStatus(kind: KindRef, minor: number): LifecycleIssue["status"] | "current" {
  const { deprecatedIn, removedIn } = getBuiltInKind(kind) ?? {};
  if (removedIn && getMinorVersion(removedIn) <= minor) return "removed";
  if (getIntroducedMinor(kind) > minor) return "unavailable";
  return deprecatedIn && getMinorVersion(deprecatedIn) <= minor ? "deprecated" : "current";
}

function getIntroducedMinor(kind: KindRef): number {
  return getMinorVersion(getBuiltInKind(kind)?.introducedIn ?? "1.0");
}

/** Returns the declared replacement of `kind` if the release `minor` has it, and else the newest version that it has. */
function findReplacement(kind: KindRef, minor: number): KindRef | undefined {
  const { replacementApiVersion = kind.apiVersion, replacementKind } = getBuiltInKind(kind) ?? {};
  if (replacementKind) return replacementKind;
  const isUsable = (other: KindRef): boolean =>
    isServed(kind, minor) ? getStatus(other, minor) === "current" : isServed(other, minor);
  const candidates = listBuiltInKinds()
    .filter((other) => other.kind === kind.kind && getApiGroup(other.apiVersion) === getApiGroup(replacementApiVersion))
    .filter(isUsable);
  // The table is sorted, so that a beta follows an alpha.
  return candidates.findLast(({ apiVersion }) => isStable(apiVersion)) ?? candidates.at(-1);
}
