import type { LifecycleIssue } from "../../kinds/lifecycle.ts";
import { formatObjectRef, type ObjectRef } from "../../kinds/object.ts";
import { pluralize } from "../../util/format.ts";
import type { ImpactSection } from "./impact-section.ts";

const SOURCE_NAMES = { program: "the program", state: "the stack's state", "helm-record": "Helm's record" } as const;

/** Where an object has an API version. */
export type ApiVersionSource = keyof typeof SOURCE_NAMES;

/** An object whose API version is deprecated in, or absent from, the target Kubernetes release. */
export interface ApiVersionFinding extends ObjectRef, LifecycleIssue {
  /** The resource that manages the object. */
  urn: string;
  sources: ApiVersionSource[];
}

/** The result of `--kubernetes-version`. */
export interface UpgradeCheck {
  kubernetesVersion: string;
  /** Whether the program has an API version that the release does not serve. */
  failed: boolean;
  objects: ApiVersionFinding[];
}

/** Returns the section of a report that lists the findings of `check`, those that block an upgrade first. */
export function buildUpgradeSection({ kubernetesVersion, objects }: UpgradeCheck): ImpactSection {
  const getRank = ({ status }: ApiVersionFinding): number => Number(status === "deprecated");
  const sorted = objects.toSorted((a, b) => getRank(a) - getRank(b));
  return {
    title: `API versions in Kubernetes ${kubernetesVersion}`,
    count: pluralize(objects.length, "object"),
    rows: sorted.map((finding) => ({ subject: formatObjectRef(finding), detail: describeFinding(finding) })),
    highlights: sorted.map((finding) => `${formatObjectRef(finding)} (${finding.status})`),
    absence: `no API version that Kubernetes ${kubernetesVersion} deprecates or lacks`,
  };
}

function describeFinding({ message, sources }: ApiVersionFinding): string {
  const hint = sources.includes("program") ? "" : " Deploy this update before the upgrade.";
  return `${message} Found in ${sources.map((source) => SOURCE_NAMES[source]).join(" and ")}.${hint}`;
}
