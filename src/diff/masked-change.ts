// The record of a changed field that may leave the process: in a log line, or in a report of the `evenkeel` command.
import { redactor } from "../secrets/secret-set.ts";
import { isObject, type Json } from "../util/json.ts";
import { formatPath, type Path } from "../util/path.ts";
import { matchPatterns } from "../util/path-tree.ts";
import { hasUnknown, UNKNOWN } from "../util/properties.ts";
import { type FieldChange, splitChange } from "./field-changes.ts";

/** A change without any secret. Its keys are part of the JSON output of the command. */
export interface MaskedChange {
  /** A Pulumi property path. For a change inside a secret map or list, the path of that map or list. */
  path: string;
  action: "add" | "remove" | "update" | "reorder";
  before?: Json;
  after?: Json;
  /** Which values are omitted: `both` for a secret, `before` for an old value that may derive from one. */
  masked?: "both" | "before";
  /** The new value is known only during the update, so `after` is omitted. */
  unknown?: true;
}

/** The secrets of one object. */
export interface Redaction {
  oldPaths: readonly Path[];
  newPaths: readonly Path[];
  /** Returns whether an old value outside `oldPaths` is known not to derive from a secret. Default: true. */
  canShowOldValue?(before: Json, after: Json | undefined): boolean;
  /** Masks the keys in the formatted path of a removed field that may be secret. */
  maskOldKeys?(path: string): string;
}

/** Stands for an unknown value in the text of a report. */
export const UNKNOWN_TEXT = "(not known yet)";

/**
 * Returns `change` without the values at the paths of `redaction`, and without those that `redactor` has. An added or
 * removed map or list gives one record per entry if it contains a secret or an unknown, or if `shouldSplit` accepts it.
 */
export function maskChange(
  change: FieldChange,
  redaction: Redaction,
  shouldSplit: (value: Json) => boolean = () => false,
): MaskedChange[] {
  const { before, after, oldPath, newPath } = change;
  const fullPath = after === undefined ? oldPath : newPath;
  const formatMaskedPath = (path: Path): string => {
    const text = redactor.mask(formatPath(path));
    return after === undefined ? (redaction.maskOldKeys?.(text) ?? text) : text;
  };
  const record = { path: formatMaskedPath(fullPath), action: getAction(change) };

  const oldSecrets = matchPatterns(oldPath, redaction.oldPaths);
  const newSecrets = matchPatterns(newPath, redaction.newPaths);
  const enclosingLengths = [oldSecrets, newSecrets].flatMap(({ enclosingLength }) => enclosingLength ?? []);
  if (enclosingLengths.length > 0) {
    // The keys below a secret path may be secret too.
    const depth = Math.max(1, Math.min(...enclosingLengths));
    const action = depth < fullPath.length ? "update" : record.action;
    return [{ path: formatMaskedPath(fullPath.slice(0, depth)), action, masked: "both" }];
  }
  if (change.isReorder) return [{ ...record, action: "reorder" }];
  const showsOld = before === undefined || (redaction.canShowOldValue?.(before, after) ?? true);
  if (after === undefined && !showsOld) return [{ ...record, masked: "before" }];

  const containsSecret = (before !== undefined && oldSecrets.overlaps) || (after !== undefined && newSecrets.overlaps);
  const needsSplit = (): boolean => containsSecret || hasUnknown(after) || shouldSplit(before ?? after ?? null);
  if (record.action !== "update" && needsSplit()) {
    const children = splitChange(change);
    if (children.length > 0) return children.flatMap((child) => maskChange(child, redaction, shouldSplit));
  }
  if (containsSecret) return [{ ...record, masked: "both" }];

  const masked: MaskedChange = record;
  if (!showsOld) masked.masked = "before";
  else if (before !== undefined) masked.before = maskValue(before);
  if (after === UNKNOWN) masked.unknown = true;
  else if (after !== undefined) masked.after = maskValue(after);
  return [masked];
}

function getAction({ before, after }: FieldChange): MaskedChange["action"] {
  if (before === undefined) return "add";
  return after === undefined ? "remove" : "update";
}

/** Masks the strings and keys of `value`. This precedes any truncation or escaping, after which no secret is found. */
function maskValue(value: Json): Json {
  if (typeof value === "string") return value === UNKNOWN ? UNKNOWN_TEXT : redactor.mask(value);
  if (Array.isArray(value)) return value.map(maskValue);
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, child]) => [redactor.mask(key), maskValue(child)]));
}
