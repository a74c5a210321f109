import { findConfigMapAndSecretRefs, getDecodedSecretValues } from "../../kinds/config-maps-and-secrets.ts";
import { getObjectRef } from "../../kinds/object.ts";
import { SecretSet } from "../../secrets/secret-set.ts";
import { pluralize } from "../../util/format.ts";
import { asNumber, isObject, type Json, type JsonObject } from "../../util/json.ts";
import { getAt } from "../../util/path.ts";
import { formatMessage } from "../../util/provider-error.ts";
import { findCondition, formatReason, getObjectsAt, getPhase, getStringAt } from "../rules/fields.ts";
import { getRestartCount } from "../rules/pod.ts";
import { type DiagnoseOptions, sanitizeOutput } from "./diagnostic.ts";

/** A failure that a Pod's status reports. */
export interface PodFailure {
  pod: JsonObject;
  /** Such as `Pod web-6d5f-x2k, container app`. */
  location: string;
  reason: string;
  /** The message from the container, the kubelet or the scheduler. */
  message?: string;
  /** Equal for all Pods and all phases of one failure. Undefined for a state that healthy Pods also pass through. */
  deduplicationKey?: string | undefined;
  hint?: string | undefined;
  /** The container instance whose log may explain the failure. */
  logSource?: { container: string; previous: boolean };
}

const STARTUP_REASONS = new Set(["", "ContainerCreating", "PodInitializing"]);
const IMAGE_ERROR_REASONS = new Set(["ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"]);

function listContainers(pod: JsonObject): { status: JsonObject; location: string; isInit: boolean }[] {
  return [true, false].flatMap((isInit) =>
    getObjectsAt(pod, "status", isInit ? "initContainerStatuses" : "containerStatuses").map((status) => {
      const location = `Pod ${getObjectRef(pod).name}, ${isInit ? "init " : ""}container ${getStringAt(status, "name")}`;
      return { status, location, isInit };
    }),
  );
}

/** Returns the failures of `pod`: at least one, unless it is ready or has succeeded. */
export function getPodFailures(pod: JsonObject): PodFailure[] {
  const phase = getPhase(pod);
  if (phase === "Succeeded" || findCondition(pod, "Ready")) return [];
  const source = { pod, location: `Pod ${getObjectRef(pod).name}` };
  const unscheduled = findCondition(pod, "PodScheduled", "False");
  if (unscheduled) {
    const reason = getStringAt(unscheduled, "reason") || "not scheduled";
    return [{ ...source, reason, message: getStringAt(unscheduled, "message"), deduplicationKey: reason }];
  }

  const failures = listContainers(pod).flatMap(({ status, location, isInit }): PodFailure[] => {
    const failure = getContainerFailure(status, isInit);
    return failure ? [{ pod, location, ...failure }] : [];
  });
  const reason = getStringAt(pod, "status", "reason");
  const message = getStringAt(pod, "status", "message");
  if (reason) failures.unshift({ ...source, reason, message, deduplicationKey: reason });
  if (failures.length > 0) return failures;
  if (!getStringAt(pod, "spec", "nodeName")) return [{ ...source, reason: "not scheduled" }];
  return [{ ...source, reason: formatReason(findCondition(pod, "Ready", "False")) || phase || "Pending" }];
}

function getContainerFailure(status: JsonObject, isInit: boolean): Omit<PodFailure, "pod" | "location"> | undefined {
  if (status.ready === true) return undefined;
  const container = getStringAt(status, "name");
  const waitingReason = getStringAt(status, "state", "waiting", "reason");
  const isCrashLoop = waitingReason === "CrashLoopBackOff";
  if (!STARTUP_REASONS.has(waitingReason) && !isCrashLoop) {
    const isImageError = IMAGE_ERROR_REASONS.has(waitingReason);
    return {
      reason: isImageError ? `${waitingReason}, image ${getStringAt(status, "image")}` : waitingReason,
      message: getStringAt(status, "state", "waiting", "message"),
      deduplicationKey: `${container} ${isImageError ? "image" : waitingReason}`,
      hint: isImageError ? "Check the image's name and tag, and the Pod's imagePullSecrets." : undefined,
    };
  }

  const currentTermination = getAt(status, "state", "terminated");
  const lastTermination = getAt(status, "lastState", "terminated");
  if (getAt(currentTermination, "exitCode") === 0 && (isInit || !lastTermination)) return undefined;
  const termination = currentTermination ?? lastTermination;
  if (termination || isCrashLoop) {
    const restartCount = getRestartCount(status);
    const restarts = restartCount > 0 && pluralize(restartCount, "restart");
    const isOomKilled = getStringAt(termination, "reason") === "OOMKilled";
    return {
      reason: [isCrashLoop && waitingReason, formatTermination(termination), restarts].filter(Boolean).join(", "),
      message: getStringAt(termination, "message"),
      deduplicationKey: `${container} crash`,
      hint: isOomKilled ? `Raise the memory limit of ${container}.` : undefined,
      logSource: { container, previous: !currentTermination },
    };
  }
  if (!getAt(status, "state", "running")) return undefined;
  return { reason: isInit ? "still running" : "running, but not ready", logSource: { container, previous: false } };
}

/** Formats a terminated container state as `exit code 1` or `OOMKilled, exit code 137`. */
function formatTermination(termination: Json | undefined): string {
  if (!isObject(termination)) return "";
  const reason = getStringAt(termination, "reason");
  return `${reason && reason !== "Error" ? `${reason}, ` : ""}exit code ${asNumber(termination.exitCode) ?? "unknown"}`;
}

/** Returns a failure for each container of `pod` that restarted after `sinceTime`, in epoch milliseconds. */
export function getRestartFailures(pod: JsonObject, sinceTime: number): PodFailure[] {
  return listContainers(pod).flatMap(({ status, location }) => {
    const termination = getAt(status, "lastState", "terminated");
    const restartCount = getRestartCount(status);
    if (restartCount === 0 || Date.parse(getStringAt(termination, "finishedAt")) < sinceTime) return [];
    const container = getStringAt(status, "name");
    const reason = [pluralize(restartCount, "restart"), formatTermination(termination)]
      .filter(Boolean)
      .join(", last after ");
    const message = getStringAt(termination, "message");
    return { pod, location, reason, message, deduplicationKey: container, logSource: { container, previous: true } };
  });
}

const MAX_PRINTED_LINES = 10;
/** More lines are fetched than printed, so that a multi-line secret is complete and can be redacted. */
const MAX_FETCHED_LINES = 200;
const MAX_FETCHED_BYTES = 1 << 20;

/** Formats `failure` with its message and, if `withLog` is set, the last lines of the container's log. */
export async function formatPodFailure(failure: PodFailure, options: DiagnoseOptions): Promise<string> {
  const log = options.withLog ? await readLog(failure, options) : "";
  const hasContainerOutput = log !== "" || Boolean(failure.message && failure.logSource);
  const { secrets, unreadableName } = await readPodSecrets(hasContainerOutput ? failure.pod : {}, options);
  const getLastLines = (output = ""): string[] =>
    sanitizeOutput(output, (value) => secrets.mask(value)).slice(-MAX_PRINTED_LINES);
  const messageLines = unreadableName && options.signal.aborted ? [] : getLastLines(failure.message);
  const logLines = unreadableName ? [] : getLastLines(log);

  const heading = `${failure.location}: ${failure.reason}.`;
  const details = messageLines.every((line) => logLines.includes(line)) ? [] : messageLines;
  const summary = details.length === 1 ? `${heading} ${details[0]}` : formatMessage(heading, ...details);
  if (log && unreadableName) {
    return `${summary}\nIts log is omitted, because it may contain Secret ${unreadableName}, which could not be read.`;
  }
  if (logLines.length === 0) return summary;
  return formatMessage(`${summary}${details.length > 0 ? "\n" : " "}Last lines:`, ...logLines);
}

async function readLog({ pod, logSource }: PodFailure, { cluster, signal }: DiagnoseOptions): Promise<string> {
  if (!logSource) return "";
  const limits = { tailLines: MAX_FETCHED_LINES, limitBytes: MAX_FETCHED_BYTES };
  const log = await cluster.client
    .getPodLog(getObjectRef(pod), { ...logSource, ...limits, retryOn5xx: false, signal })
    .catch(() => "");
  // `limitBytes` truncates the end, so these would not be the last lines, and could end in part of a secret.
  return Buffer.byteLength(log) >= MAX_FETCHED_BYTES ? "" : log;
}

/** Reads the Secrets that `pod` references, which the program may not know. Also names one that could not be read. */
async function readPodSecrets(
  pod: JsonObject,
  { cluster, signal }: DiagnoseOptions,
): Promise<{ secrets: SecretSet; unreadableName: string | undefined }> {
  const { namespace } = getObjectRef(pod);
  const secrets = new SecretSet();
  let unreadableName: string | undefined;
  const secretRefs = findConfigMapAndSecretRefs(pod).filter(({ kind }) => kind === "Secret");
  for (const name of new Set(secretRefs.map((ref) => ref.name))) {
    try {
      const secret = await cluster.get({ apiVersion: "v1", kind: "Secret", namespace, name }, signal);
      for (const value of getDecodedSecretValues(secret ?? {})) {
        // A logger may print a key file line by line, each with a prefix.
        for (const part of [value, ...value.split("\n")]) secrets.add(part);
      }
    } catch {
      unreadableName = name;
    }
  }
  return { secrets, unreadableName };
}
