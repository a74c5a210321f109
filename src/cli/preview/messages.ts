import { parseUrn } from "../../util/urn.ts";
import type { PreviewReport } from "./report.ts";
import { hasUnplannedChange } from "./report.ts";

const TITLES = { error: "Errors", warning: "Warnings", info: "Notes" } as const;

/** The messages of one severity. `count` is their number, and each may have several `lines`. */
export interface MessageGroup {
  severity: keyof typeof TITLES;
  title: string;
  count: number;
  lines: string[];
}

/** Returns the messages of `report` by severity, errors first. Each starts with the name of its resource. */
export function formatMessages({ messages }: PreviewReport): MessageGroup[] {
  return (["error", "warning", "info"] as const).flatMap((severity) => {
    const texts = messages
      .filter((message) => message.severity === severity)
      .map(({ urn = "", text, code }) => {
        const { type, name } = parseUrn(urn);
        const prefix = urn && type !== "pulumi:pulumi:Stack" ? `${name}: ` : "";
        return prefix + (code ? text.replace(/$/m, ` [${code}]`) : text);
      });
    const lines = texts.flatMap((text) => text.split("\n"));
    return texts.length > 0 ? { severity, title: TITLES[severity], count: texts.length, lines } : [];
  });
}

/** Returns why the command fails, if it does. */
export function describeFailure({ complete, failedOn, resources, upgrade }: PreviewReport): string | undefined {
  if (!complete) return "The preview failed, so this report may lack changes.";
  if (failedOn.length === 0) {
    if (!upgrade?.failed) return undefined;
    return `Blocked by --kubernetes-version: the program has API versions that ${upgrade.kubernetesVersion} does not serve.`;
  }
  const isUnproven = hasUnplannedChange(resources);
  const cause = isUnproven ? ", which cannot be ruled out while a Release's objects are not all listed" : "";
  return `Blocked by --fail-on: ${failedOn.join(", ")}${cause}.`;
}
