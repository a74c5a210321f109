// `--kubernetes-version`: the API versions in the program, the state and Helm's records that a release no longer has.

import { describeUnknownRelease, findLifecycleIssue } from "../../kinds/lifecycle.ts";
import { formatObjectRef } from "../../kinds/object.ts";
import { redactor } from "../../secrets/secret-set.ts";
import { showProgress } from "../output.ts";
import { getStackOption, getWorkingDirectory } from "../pulumi-cli.ts";
import { getProgramDirectory } from "../stack/program-directory.ts";
import { exportStack } from "../stack/state.ts";
import { findRecordedObjects, type SourcedObject } from "./recorded-objects.ts";
import type { PreviewReport } from "./report.ts";
import type { EngineRun } from "./run-engine.ts";
import type { ApiVersionFinding } from "./upgrade-section.ts";

type PreviewResult = EngineRun & { report: PreviewReport };

/** Returns the report of `result` with the check for Kubernetes 1.`minor` of the stack that the Pulumi options `args` select. */
export async function withUpgradeCheck(result: PreviewResult, args: string[], minor: number): Promise<PreviewReport> {
  const { report } = result;
  showProgress(`Checking API versions for Kubernetes 1.${minor}`);
  const directory = getWorkingDirectory(args);
  const resources = await exportStack(getStackOption(args), directory);
  process.chdir(getProgramDirectory(directory));
  const { objects: recorded, errors } = await findRecordedObjects(resources);
  const objects = findApiVersionIssues([...listProgramObjects(result, recorded), ...recorded], minor);
  // What only the deployed objects have, this update fixes.
  const failed = objects.some(({ status, sources }) => status !== "deprecated" && sources.includes("program"));
  const notice = describeUnknownRelease(minor);
  return {
    ...report,
    complete: report.complete && errors.length === 0,
    messages: [...report.messages, ...errors, ...(notice ? [{ severity: "warning", text: notice }] : [])],
    upgrade: { kubernetesVersion: `1.${minor}`, failed, objects },
  };
}

/** Returns one finding for each of `objects` and each of its API versions that has an issue in Kubernetes 1.`minor`. */
function findApiVersionIssues(objects: readonly SourcedObject[], minor: number): ApiVersionFinding[] {
  const findings = new Map<string, ApiVersionFinding>();
  for (const { apiVersion, kind, namespace, name, urn, source } of objects) {
    const issue = findLifecycleIssue({ apiVersion, kind }, minor);
    if (!issue) continue;
    const ref = { apiVersion, kind, namespace: namespace && redactor.mask(namespace), name: redactor.mask(name) };
    const key = `${formatObjectRef(ref)} ${apiVersion} ${urn}`;
    const { sources } = findings.getOrInsert(key, { ...ref, urn, ...issue, sources: [] });
    if (!sources.includes(source)) sources.push(source);
  }
  return [...findings].sort(([a], [b]) => a.localeCompare(b, "en")).map(([, finding]) => finding);
}

/** Returns the objects that the stack has after the update. The preview names the changed ones, and `recorded` the rest. */
function listProgramObjects(
  { report, events, plansByUrn }: PreviewResult,
  recorded: readonly SourcedObject[],
): SourcedObject[] {
  const rendered = [...plansByUrn].flatMap(([urn, records]) =>
    records.flatMap((record) => (record.type === "rendered" ? [{ urn, refs: record.refs }] : [])),
  );
  const renderedUrns = new Set(rendered.map(({ urn }) => urn));
  const written = report.objects.filter(
    ({ action, owner }) => !["delete", "retain"].includes(action) && !renderedUrns.has(owner.urn),
  );
  const operations = new Map(events.steps.map(({ urn, operation }) => [urn, operation]));
  // A new API version may come with a new API group and a new URN.
  const changedNames = new Set(report.objects.map((object) => redactor.mask(formatObjectRef(object))));
  const isUnchanged = (object: SourcedObject): boolean => {
    const operation = operations.get(object.urn);
    if (operation === "delete" || renderedUrns.has(object.urn)) return false;
    return operation === "same" || !changedNames.has(redactor.mask(formatObjectRef(object)));
  };
  return [
    ...rendered.flatMap(({ urn, refs }) => refs.map((ref) => ({ ...ref, urn }))),
    ...written.map((object) => ({ ...object, urn: object.owner.urn })),
    ...recorded.filter(isUnchanged),
  ].map((object) => ({ ...object, source: "program" }));
}
