import { compile, type JSONPathQuery } from "json-p3";
import { getObjectGroupKind } from "../../kinds/object.ts";
import { asNumber, isObject, type JsonObject } from "../../util/json.ts";
import { getAt } from "../../util/path.ts";
import { appendReason, getObjectsAt, isStaleGeneration } from "./fields.ts";
import {
  type ConditionCriteria,
  type EntryCriteria,
  type FieldCheck,
  type Filter,
  OPERATOR_CRITERIA,
  type OperatorCriteria,
} from "./operator-kinds.ts";
import { type ReadinessStatus, STALE_GENERATION, toFailed, toReady, toWaiting, type WaitingStatus } from "./status.ts";

const NO_STATUS = toWaiting("it has no status", "Check that its operator is running and watches its namespace.");
const queries = new Map<string, JSONPathQuery>();

/** Returns the readiness rule for `live`, or undefined if it is not a custom resource of a known operator. */
export function findOperatorRule(live: JsonObject): ((live: JsonObject) => ReadinessStatus) | undefined {
  const kind = getObjectGroupKind(live);
  const criteria = OPERATOR_CRITERIA.find(({ appliesTo }) =>
    Array.isArray(appliesTo) ? appliesTo.includes(kind) : matchesFilter(live, appliesTo),
  );
  return criteria && ((current) => evaluateCriteria(current, criteria));
}

function evaluateCriteria(live: JsonObject, criteria: OperatorCriteria): ReadinessStatus {
  const findCheck = (checks: FieldCheck[] = []): FieldCheck | undefined => {
    const check = checks.find(({ when }) => matchesFilter(live, when));
    return check && { ...check, reason: interpolate(check.reason, live) };
  };
  if (matchesFilter(live, criteria.staticWhen)) return toReady();
  const suspension = findCheck(criteria.suspended);
  if (suspension) return toReady(`is not awaited: ${suspension.reason}`);
  if (!isObject(live.status)) return NO_STATUS;
  if (hasStaleStatus(live, criteria)) return STALE_GENERATION;
  const failure = findCheck(criteria.failed);
  if (failure) return toFailed(failure.reason, failure.hint);
  const pending = findCheck(criteria.waiting);
  if (pending) return toWaiting(pending.reason, pending.hint);
  return (
    checkConditions(live, live.status, criteria.conditions ?? {}) ??
    (criteria.entries && checkEntries(live, criteria.entries)) ??
    toReady()
  );
}

function hasStaleStatus(live: JsonObject, { generation }: OperatorCriteria): boolean {
  if (matchesFilter(live, generation?.unless)) return false;
  const value = getAt(live, "status", generation?.statusField ?? "observedGeneration");
  // Argo Rollouts writes a string, and External Secrets appends a hash.
  const digits = typeof value === "string" ? /^\d+(?=-|$)/.exec(value)?.[0] : undefined;
  return isStaleGeneration(live, digits === undefined ? asNumber(value) : Number(digits));
}

/** Returns why the conditions of `owner`, which is the status of `live` or an entry in it, do not meet `criteria`. */
function checkConditions(live: JsonObject, owner: JsonObject, criteria: ConditionCriteria): WaitingStatus | undefined {
  const { required = [], optional = [], blocking = [] } = criteria;
  const conditions = getObjectsAt(owner, "conditions");
  for (const type of [...required, ...optional, ...blocking]) {
    const condition = conditions.find((entry) => entry.type === type);
    if (!condition) {
      if (required.includes(type)) return toWaiting(`it has no condition ${type}`);
      continue;
    }
    // Controllers do not reliably update the generation of a secondary condition.
    const isPrimary = required.includes(type) || type === "Ready";
    if (isPrimary && isStaleGeneration(live, condition.observedGeneration)) return STALE_GENERATION;
    const isSatisfied = (condition.status === "True") !== blocking.includes(type);
    if (!isSatisfied) return toWaiting(appendReason(`its condition ${type} is ${condition.status}`, condition));
  }
  return undefined;
}

function checkEntries(live: JsonObject, criteria: EntryCriteria): WaitingStatus | undefined {
  const { statusField, specField, label } = criteria;
  const entries = getObjectsAt(live, "status", statusField);
  const expectedCount = specField ? getObjectsAt(live, "spec", specField).length : 0;
  const isCurrent = (entry: JsonObject): boolean =>
    getObjectsAt(entry, "conditions").some((condition) => !isStaleGeneration(live, condition.observedGeneration));
  // A controller that no longer handles the object can leave a surplus entry, which it never updates.
  const currentEntries = specField ? entries.filter(isCurrent) : entries;
  for (const entry of currentEntries) {
    const status = checkConditions(live, entry, criteria);
    if (status) return toWaiting(`for ${interpolate(label, entry)}, ${status.reason}`);
  }
  if (currentEntries.length >= expectedCount) return undefined;
  return toWaiting(`${currentEntries.length} of ${expectedCount} ${specField} have a status for this generation`);
}

function matchesFilter(live: JsonObject, filter: Filter | undefined): boolean {
  return filter !== undefined && getQuery(`$[?${filter}]`).match([live]) !== undefined;
}

/** Replaces each `{.path}` in `template` with its value in `root`. Omits a trailing parenthesis that has no value. */
function interpolate(template: string, root: JsonObject): string {
  const [clause = "", detail = ""] = template.split(/ \((.*)\)$/);
  const substitute = (text: string, fallback: string): string =>
    text.replace(/\{(\..*?)\}/g, (_, path) => String(getQuery(`$${path}`).match(root)?.value ?? fallback));
  const message = substitute(detail, "").replace(/^[: ]+|[:. ]+$/g, "");
  return appendReason(substitute(clause, "not set"), { message });
}

function getQuery(path: string): JSONPathQuery {
  return queries.getOrInsertComputed(path, () => compile(path));
}
