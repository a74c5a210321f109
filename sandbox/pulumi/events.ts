import { existsSync, readFileSync } from "node:fs";
import type { Json } from "../api.ts";

export interface Step {
  /** The engine's operation: same, create, update, delete, replace, create-replacement, delete-replaced, read... */
  op: string;
  /** Whether this is a refresh step. If so, `op` is the result of the refresh: same, update or delete. */
  refresh: boolean;
  failed: boolean;
  type: string;
  name: string;
  urn: string;
  /** The kind of change (add, update, delete, update-replace...) by property path. */
  diff: Record<string, string>;
  /** The resource before and after, with `inputs` and `outputs`. Secrets are masked. */
  old?: Json;
  new?: Json;
}

export interface Diagnostic {
  /** info, info#err, warning or error. */
  severity: string;
  urn?: string;
  text: string;
}

export interface Events {
  steps: Step[];
  diagnostics: Diagnostic[];
  /** The ephemeral status messages, in order. */
  statuses: string[];
}

/**
 * Parses `file`, the engine's `--event-log`.
 * Ignores an incomplete last line, because the engine may still be running.
 */
export function readEvents(file: string): Events {
  const events: Events = { steps: [], diagnostics: [], statuses: [] };
  const stepsByUrn = new Map<string, Step>();
  const lines = existsSync(file) ? readFileSync(file, "utf8").split("\n").slice(0, -1) : [];
  for (const line of lines) {
    const { resourcePreEvent, resOutputsEvent, resOpFailedEvent, diagnosticEvent } = JSON.parse(line);
    if (resourcePreEvent) {
      const step = toStep(resourcePreEvent.metadata);
      stepsByUrn.set(step.urn, step);
      events.steps.push(step);
    }
    const finalMetadata = (resOutputsEvent ?? resOpFailedEvent)?.metadata;
    const step = finalMetadata && stepsByUrn.get(finalMetadata.urn);
    if (step?.refresh)
      Object.assign(step, toStep(finalMetadata), { refresh: true, op: getRefreshResult(finalMetadata) });
    else if (step) step.new = finalMetadata.new ?? step.new;
    if (step && resOpFailedEvent) step.failed = true;
    if (diagnosticEvent) addDiagnostic(events, diagnosticEvent);
  }
  return events;
}

function toStep({ op, type, urn, detailedDiff, old, new: newState }: Json): Step {
  const diffEntries = Object.entries<Json>(detailedDiff ?? {}).map(([path, { diffKind }]) => [path, diffKind]);
  const name = urn.split("::").slice(3).join("::");
  return {
    op,
    refresh: op === "refresh",
    failed: false,
    type,
    name,
    urn,
    diff: Object.fromEntries(diffEntries),
    old,
    new: newState,
  };
}

/** Returns the result of a refresh step, which the engine does not report during an `up` or a `preview`. */
function getRefreshResult({ op, new: newState, diffs, detailedDiff }: Json): string {
  if (op !== "refresh") return op;
  if (!newState) return "delete";
  return diffs?.length || Object.keys(detailedDiff ?? {}).length ? "update" : "same";
}

function addDiagnostic(events: Events, { severity, urn, message, ephemeral }: Json): void {
  const text = message.trim();
  if (severity === "debug" || !text || /^using pulumi-\S+ from \$PATH/.test(text)) return;
  if (ephemeral) events.statuses.push(text);
  else events.diagnostics.push({ severity, urn, text });
}
